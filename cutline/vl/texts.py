"""A corpus of text alone, in passages."""

from pathlib import Path

import pyarrow as pa

from cutline.core import ranks
from cutline.core.folders import read_manifest
from cutline.core.parquet import read_batches, schema

KIND = "text corpus"
FILE = "texts.parquet"
TEXTS = schema(text=pa.string())


def map_texts(folder: Path, scratch: Path) -> pa.ChunkedArray:
    """Return the passages from a memory-mapped scratch file, as they may not fit in memory."""
    read_manifest(folder, KIND)
    with ranks.written_once(scratch) as file, pa.ipc.new_file(file, TEXTS) as writer:
        for batch in read_batches(folder / FILE, TEXTS, 65_536):
            writer.write_batch(batch)
    return pa.ipc.open_file(pa.memory_map(str(scratch))).read_all()["text"]
