"""Read ordered sentences into (earlier, later) pairs."""

from pathlib import Path

from cutline.config.jobs import EventsJob
from cutline.sources.events import ingest_events
from cutline.workspace.stage import planned


def main() -> None:
    with planned(EventsJob) as plan:
        job = plan.job
        ingest_events(job.settings, Path(job.out), synthetic=job.synthetic)


if __name__ == "__main__":
    main()
