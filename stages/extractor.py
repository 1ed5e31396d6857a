"""Put a region extractor together."""

from pathlib import Path

from cutline.config.vl_jobs import ExtractorJob
from cutline.regions.prepare import prepare_extractor
from cutline.workspace.stage import planned


def main() -> None:
    with planned(ExtractorJob) as plan:
        job = plan.job
        backbone, fit_on = (Path(path) if path else None for path in (job.backbone, job.fit_on))
        prepare_extractor(job.settings, backbone, fit_on, Path(job.out))


if __name__ == "__main__":
    main()
