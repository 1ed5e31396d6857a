"""What the report shows besides scores: feature maps, example captions and neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from cutline.artifacts.folder import read_manifest, write_artifact
from cutline.artifacts.parquet import Row, read_table, schema, write_rows


@dataclass(frozen=True)
class Exhibit:
    kind: str
    columns: pa.Schema

    def write(self, path: Path, rows: Sequence[Row]) -> None:
        with write_artifact(path, self.kind) as (folder, _):
            write_rows(folder / f"{self.kind}.parquet", self.columns, rows)

    def read(self, path: Path) -> list[Row]:
        read_manifest(path, self.kind)
        return list(read_table(path / f"{self.kind}.parquet", self.columns).to_pylist())


UMAP = Exhibit(
    "umap",
    schema(
        labelled=pa.string(),
        model=pa.string(),
        image_id=pa.string(),
        label=pa.string(),
        x=pa.float32(),
        y=pa.float32(),
    ),
)
EXAMPLES = Exhibit(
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
OVERLAP = Exhibit(
    "overlap", schema(k=pa.int32(), common=pa.int32(), share=pa.float64(), n=pa.int64())
)
NEIGHBOURS = Exhibit(
    "neighbours",
    schema(
        query=pa.int32(),
        metric=pa.string(),  # query, dcs or caption
        id=pa.string(),
        image_id=pa.string(),
        text=pa.string(),
        image=pa.binary(),
        score=pa.float64(),
    ),
)
NEAREST = Exhibit("nearest", schema(image_id=pa.string(), match_id=pa.string()))
