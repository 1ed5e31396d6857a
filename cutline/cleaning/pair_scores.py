"""The files that say how well each training caption fits its picture."""

import pyarrow as pa

from cutline.core.parquet import schema

KIND = "set of pair scores"
FILE = "scores.parquet"
SCORES = schema(id=pa.string(), cosine=pa.float32(), fit=pa.float32())

FILTERED = "set of filtered captions"
WORST_FILE = "worst.parquet"
WORST = schema(id=pa.string(), text=pa.string(), fit=pa.float32(), image=pa.binary())
