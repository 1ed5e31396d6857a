"""The fingerprints of a corpus or labelled set, with each picture's split and duplicate group."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from cutline.artifacts.parquet import read_table, schema
from cutline.images.fingerprint import SIZE

FILE = "fingerprints.parquet"
FINGERPRINTS = schema(
    image_id=pa.string(), split=pa.string(), group=pa.string(), fingerprint=pa.binary(SIZE)
)


def read_fingerprints(folder: Path) -> pa.Table:
    return read_table(folder / FILE, FINGERPRINTS)


def as_matrix(table: pa.Table) -> np.ndarray:
    """(N, SIZE) bytes."""
    data = b"".join(table["fingerprint"].to_pylist())
    return np.frombuffer(data, np.uint8).reshape(-1, SIZE)
