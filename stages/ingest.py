"""Read captioned pictures into a corpus."""

from pathlib import Path

from cutline.config.jobs import IngestJob
from cutline.sources.ingest import ingest_corpus
from cutline.workspace.stage import planned


def main() -> None:
    with planned(IngestJob) as plan:
        ingest_corpus(plan.job.settings, Path(plan.job.out), synthetic=plan.job.synthetic)


if __name__ == "__main__":
    main()
