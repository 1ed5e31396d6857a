"""Score retrieval between held-out pictures and their captions."""

from cutline.config.jobs import MatchJob
from cutline.evaluation.match import match
from cutline.workspace.stage import planned


def main() -> None:
    with planned(MatchJob) as plan:
        match(plan.job)


if __name__ == "__main__":
    main()
