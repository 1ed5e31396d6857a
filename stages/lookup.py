"""Look a corpus's names up in Wikidata."""

from pathlib import Path

from cutline.artifacts.corpus import Corpus
from cutline.config.jobs import LookupJob
from cutline.sources.masking import masked
from cutline.text.lookup import look_up
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(LookupJob) as plan:
        job = plan.job
        captions = Corpus.read(Path(job.corpus)).captions["text"].unique().to_pylist()
        cache = None if job.settings.file else STATE / plan.stage
        lookups = look_up(captions, job.settings, job.parentheses, cache)
        lookups.write(Path(job.out), masked(str(job.settings.wikidata)))


if __name__ == "__main__":
    main()
