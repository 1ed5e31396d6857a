"""Keep a frozen backbone's features for a labelled set."""

from pathlib import Path

from cutline.config.jobs import FeaturesJob
from cutline.evaluation.features import extract_features
from cutline.models.folder import ModelFolder
from cutline.workspace.stage import planned


def main() -> None:
    with planned(FeaturesJob, on_ranks=True) as plan:
        job = plan.job
        model = ModelFolder.read(Path(job.model))
        extract_features(model, Path(job.labelled), job.center_crop, job.snapshots, Path(job.out))


if __name__ == "__main__":
    main()
