"""Finetune a vision-language model for a task, and score it."""

from cutline.config.vl_jobs import FinetuneJob
from cutline.evaluation.vl.downstream import run_task
from cutline.training.session import State
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(FinetuneJob, on_ranks=True) as plan:
        run_task(plan.job, State(STATE / plan.stage, plan.code))


if __name__ == "__main__":
    main()
