"""The weights with which a filter makes doubtful captions count for less in training."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cutline.core.parquet import read_table, schema

WEIGHTS_FILE = "weights.parquet"
WEIGHTS = schema(id=pa.string(), weight=pa.float32())


def with_weights(captions: pa.Table, folder: Path) -> pa.Table:
    """Add a column `weight`, if the captions' folder lists any that count for less than 1."""
    if not (folder / WEIGHTS_FILE).exists():
        return captions
    listed = read_table(folder / WEIGHTS_FILE, WEIGHTS)
    weights = listed["weight"].take(pc.index_in(captions["id"], listed["id"].combine_chunks()))
    return captions.append_column("weight", weights.fill_null(1).cast(pa.float64()))
