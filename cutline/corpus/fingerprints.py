"""The fingerprints of a corpus or labelled set, with each picture's split and duplicate group."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from cutline.core.parquet import open_parquet, read_table, schema
from cutline.corpus.shards import read_images
from cutline.pictures.fingerprint import SIZE, fingerprint

FILE = "fingerprints.parquet"
FINGERPRINTS = schema(
    image_id=pa.string(), split=pa.string(), group=pa.string(), fingerprint=pa.binary(SIZE)
)


def read_fingerprints(folder: Path) -> pa.Table:
    """Read a set's fingerprints. Those in the older, shorter format are recomputed."""
    with open_parquet(folder / FILE, folder / FILE) as stored:
        if FINGERPRINTS.field("fingerprint").type in stored.schema_arrow.types:
            return read_table(folder / FILE, FINGERPRINTS)
    table = read_table(folder / FILE, FINGERPRINTS.remove(3))
    prints = {each.image_id: fingerprint(each.image) for each in read_images(folder)}
    column = pa.array(map(prints.get, table["image_id"].to_pylist()), pa.binary(SIZE))
    return table.append_column(FINGERPRINTS.field(3), column)


def as_matrix(table: pa.Table) -> np.ndarray:
    """Return a table's fingerprints as an (N, SIZE) array of bytes."""
    data = b"".join(table["fingerprint"].to_pylist())
    return np.frombuffer(data, np.uint8).reshape(-1, SIZE)
