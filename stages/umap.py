"""Map every model's features to two dimensions."""

from pathlib import Path

from cutline.artifacts.corpus import LabelledSet
from cutline.artifacts.exhibits import UMAP
from cutline.artifacts.features import Features
from cutline.config.jobs import UmapJob
from cutline.evaluation.projection import project
from cutline.workspace.stage import planned


def main() -> None:
    with planned(UmapJob) as plan:
        job = plan.job
        rows = []
        for name, by_model in job.features.items():
            labelled = LabelledSet.read(Path(job.labelled[name]))
            for model, path in by_model.items():
                points = project(labelled, Features.read(Path(path)), job.points)
                rows += [{**point, "labelled": name, "model": model} for point in points]
        UMAP.write(Path(job.out), rows)


if __name__ == "__main__":
    main()
