"""Measure how close a model brings mined pairs, beside random ones."""

from cutline.config.vl_jobs import CosinesJob
from cutline.evaluation.vl.cosines import measure_cosines
from cutline.training.session import State
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(CosinesJob) as plan:
        measure_cosines(plan.job, State(STATE / plan.stage, plan.code))


if __name__ == "__main__":
    main()
