"""Draw the synthetic data."""

from pathlib import Path

from cutline.config.jobs import DemoJob
from cutline.demo.generate import generate
from cutline.workspace.stage import planned


def main() -> None:
    with planned(DemoJob) as plan:
        generate(plan.job.settings, Path(plan.job.out))


if __name__ == "__main__":
    main()
