"""Keep a frozen backbone's features for a labelled set."""

from pathlib import Path

from cutline.adapt.model import BASE
from cutline.config.jobs import FeaturesJob
from cutline.evaluation.features import extract_features
from cutline.inference.loading import open_embedder
from cutline.workspace.stage import planned


def main() -> None:
    with planned(FeaturesJob, on_ranks=True) as plan:
        job = plan.job
        model = open_embedder(Path(job.model, BASE) if job.of_base else Path(job.model))
        extract_features(model, Path(job.labelled), job.center_crop, job.snapshots, Path(job.out))


if __name__ == "__main__":
    main()
