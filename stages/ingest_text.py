"""Read plain text into passages."""

from pathlib import Path

from cutline.config.vl_jobs import TextJob
from cutline.sources.texts import ingest_text
from cutline.workspace.stage import planned


def main() -> None:
    with planned(TextJob) as plan:
        ingest_text(plan.job.settings, Path(plan.job.out))


if __name__ == "__main__":
    main()
