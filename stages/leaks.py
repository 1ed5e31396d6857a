"""Leave out of a corpus's train split the pictures that are scored."""

from pathlib import Path

from cutline.artifacts.corpus import Corpus
from cutline.config.jobs import LeaksJob
from cutline.sources.leaks import drop_leaks
from cutline.workspace.stage import planned


def main() -> None:
    with planned(LeaksJob) as plan:
        job = plan.job
        corpus = Corpus.read(Path(job.corpus), Path(job.cleaned) if job.cleaned else None)
        scored = {key: Path(path) for key, path in job.scored.items()}
        drop_leaks(corpus, scored, job.settings, Path(job.out))


if __name__ == "__main__":
    main()
