"""Score how well each train caption fits its picture, with a pretrained image-text model."""

from pathlib import Path

from cutline.artifacts.corpus import Corpus
from cutline.config.jobs import ScorePairsJob
from cutline.evaluation.filter import score_pairs
from cutline.evaluation.scorer import Scorer
from cutline.workspace.stage import planned


def main() -> None:
    with planned(ScorePairsJob, on_ranks=True) as plan:
        job = plan.job
        score_pairs(Corpus.read(Path(job.corpus)), Scorer(job.settings.model), Path(job.out))


if __name__ == "__main__":
    main()
