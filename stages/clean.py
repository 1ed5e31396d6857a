"""Clean a corpus's captions."""

from pathlib import Path

from cutline.artifacts.corpus import Corpus
from cutline.artifacts.lookups import Lookups
from cutline.config.jobs import CleanJob
from cutline.text.clean import clean_corpus
from cutline.workspace.stage import planned


def main() -> None:
    with planned(CleanJob) as plan:
        job = plan.job
        lookups = Lookups.read(Path(job.lookups)) if job.lookups else None
        clean_corpus(Corpus.read(Path(job.corpus)), job.settings, lookups, Path(job.out))


if __name__ == "__main__":
    main()
