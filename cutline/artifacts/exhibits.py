"""What the report shows besides scores: feature maps and example captions."""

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
