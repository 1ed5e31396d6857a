"""Collect captioned pictures from a publication."""

from pathlib import Path

from cutline.config.jobs import ScrapeJob
from cutline.harvest.scrape import scrape_for_stage
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(ScrapeJob) as plan:
        job = plan.job
        scrape_for_stage(job.settings, STATE / plan.stage, Path(job.out), synthetic=job.synthetic)


if __name__ == "__main__":
    main()
