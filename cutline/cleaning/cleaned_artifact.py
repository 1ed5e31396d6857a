"""The format of the cleaned-captions artifact. It stores no pictures: those stay in the corpus."""

import pyarrow as pa

from cutline.core.parquet import schema

KIND = "cleaned captions"
REPLACEMENTS = schema(kind=pa.string(), name=pa.string(), word=pa.string(), count=pa.int64())
