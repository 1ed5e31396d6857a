"""Read pictures with classes into a labelled set."""

from pathlib import Path

from cutline.config.jobs import IngestLabelledJob
from cutline.sources.ingest import ingest_labelled
from cutline.workspace.stage import planned


def main() -> None:
    with planned(IngestLabelledJob) as plan:
        ingest_labelled(plan.job.settings, Path(plan.job.out), synthetic=plan.job.synthetic)


if __name__ == "__main__":
    main()
