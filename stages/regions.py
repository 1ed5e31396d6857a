"""Give every picture of a set its regions."""

from pathlib import Path

from cutline.config.vl_jobs import RegionsJob
from cutline.regions.extract import make_regions
from cutline.workspace.stage import planned


def main() -> None:
    with planned(RegionsJob, on_ranks=True) as plan:
        job = plan.job
        extractor = Path(job.extractor) if job.extractor else None
        make_regions(Path(job.pictures), extractor, job.files, job.selection, Path(job.out))


if __name__ == "__main__":
    main()
