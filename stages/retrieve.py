"""Score zero-shot retrieval of pictures and captions."""

from cutline.config.vl_jobs import RetrieveJob
from cutline.evaluation.vl.retrieval import retrieve
from cutline.training.session import State
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(RetrieveJob) as plan:
        retrieve(plan.job, State(STATE / plan.stage, plan.code))


if __name__ == "__main__":
    main()
