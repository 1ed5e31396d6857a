"""Pretrain UNITER or VL-BERT."""

from cutline.config.vl_jobs import PretrainVlJob
from cutline.training.session import State
from cutline.training.vl.pretrain import pretrain_vl
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(PretrainVlJob, on_ranks=True) as plan:
        pretrain_vl(plan.job, State(STATE / plan.stage, plan.code))


if __name__ == "__main__":
    main()
