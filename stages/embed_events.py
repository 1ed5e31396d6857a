"""Encode the sentences of a set of events."""

from pathlib import Path

import pyarrow as pa

from cutline.artifacts.events import Events
from cutline.config.jobs import EmbedJob
from cutline.text.embedding import embed
from cutline.workspace.stage import planned


def main() -> None:
    with planned(EmbedJob, on_ranks=True) as plan:
        job = plan.job
        keys = pa.table({"text": Events.read(Path(job.texts)).texts()})
        embed(keys, keys["text"], job.settings, Path(job.out))


if __name__ == "__main__":
    main()
