"""Score how well each train caption fits its picture, with a pretrained image-text model."""

from pathlib import Path

from cutline.artifacts.corpus import Corpus
from cutline.config.jobs import ScorePairsJob
from cutline.evaluation.filter import score_pairs
from cutline.training.session import State
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(ScorePairsJob, on_ranks=True) as plan:
        job = plan.job
        state = State(STATE / plan.stage, plan.code)
        score_pairs(Corpus.read(Path(job.corpus)), job.settings, state, Path(job.out))


if __name__ == "__main__":
    main()
