"""Adapt a pretrained dual encoder to a corpus."""

from cutline.adapt.fit import adapt
from cutline.adapt.settings import AdaptJob
from cutline.training.session import State
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(AdaptJob, on_ranks=True) as plan:
        adapt(plan.job, State(STATE / plan.stage, plan.code))


if __name__ == "__main__":
    main()
