"""Save random or published weights as a model, to serve as a baseline."""

from pathlib import Path

from cutline.config.jobs import LoadBackboneJob
from cutline.training.start import save_baseline
from cutline.workspace.stage import planned


def main() -> None:
    with planned(LoadBackboneJob) as plan:
        save_baseline(plan.job.settings, Path(plan.job.out))


if __name__ == "__main__":
    main()
