"""Read sequences of pictures with their sentences."""

from pathlib import Path

from cutline.config.vl_jobs import SequencesJob
from cutline.sources.picture_sequences import ingest_sequences
from cutline.workspace.stage import planned


def main() -> None:
    with planned(SequencesJob) as plan:
        ingest_sequences(plan.job.settings, Path(plan.job.out), synthetic=plan.job.synthetic)


if __name__ == "__main__":
    main()
