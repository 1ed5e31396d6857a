"""The captions that each model writes for a few pictures, as the report shows them."""

import pyarrow as pa

from cutline.core.parquet import TableArtifact, schema

EXAMPLES = TableArtifact(
    "examples",
    schema(
        section=pa.string(),  # corpora or labelled
        name=pa.string(),
        split=pa.string(),
        image_id=pa.string(),
        image=pa.binary(),
        truth=pa.string(),
        model=pa.string(),
        caption=pa.string(),
    ),
)
