"""A corpus's captions after cleaning. Its pictures stay where they were."""

import pyarrow as pa

from cutline.core.parquet import schema

KIND = "cleaned captions"
REPLACEMENTS = schema(kind=pa.string(), name=pa.string(), word=pa.string(), count=pa.int64())
