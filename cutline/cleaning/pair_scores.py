"""How well each train caption fits its picture, and the weights that a filter gives for that."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cutline.core.parquet import read_table, schema

KIND = "set of pair scores"
FILE = "scores.parquet"
SCORES = schema(id=pa.string(), cosine=pa.float32(), fit=pa.float32())

FILTERED = "set of filtered captions"
WEIGHTS_FILE = "weights.parquet"
WEIGHTS = schema(id=pa.string(), weight=pa.float32())
WORST_FILE = "worst.parquet"
WORST = schema(id=pa.string(), text=pa.string(), fit=pa.float32(), image=pa.binary())


def with_weights(captions: pa.Table, folder: Path) -> pa.Table:
    """With a column `weight`, if the captions' folder lists any that count for less than 1."""
    if not (folder / WEIGHTS_FILE).exists():
        return captions
    listed = read_table(folder / WEIGHTS_FILE, WEIGHTS)
    weights = listed["weight"].take(pc.index_in(captions["id"], listed["id"].combine_chunks()))
    return captions.append_column("weight", weights.fill_null(1).cast(pa.float64()))
