"""Read captioned pictures into a corpus."""

from pathlib import Path

from cutline.config.jobs import IngestJob
from cutline.memo import Memo
from cutline.sources.ingest import ingest_corpus
from cutline.workspace.stage import STATE, planned


def main() -> None:
    with planned(IngestJob) as plan, Memo.until_done(STATE / plan.stage, plan.code) as memo:
        ingest_corpus(plan.job.settings, Path(plan.job.out), memo, synthetic=plan.job.synthetic)


if __name__ == "__main__":
    main()
