"""Drop the train captions that fit their pictures worst, or weigh them down."""

from pathlib import Path

from cutline.artifacts.corpus import Corpus
from cutline.config.jobs import FilterJob
from cutline.evaluation.filter import apply_filter
from cutline.workspace.stage import planned


def main() -> None:
    with planned(FilterJob) as plan:
        job = plan.job
        corpus = Corpus.read(Path(job.corpus), Path(job.captions))
        apply_filter(corpus, Path(job.scores), job.settings, Path(job.out))


if __name__ == "__main__":
    main()
