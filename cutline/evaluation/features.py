"""A model's pooled features for a labelled set: one table for each set of weights."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cutline.core.errors import CutlineError
from cutline.core.folders import read_manifest
from cutline.core.parquet import TableArtifact, read_table, schema

VECTORS = schema(image_id=pa.string(), vector=pa.list_(pa.float32()))
NAMED = schema(image_id=pa.string(), label=pa.string())


def _file(folder: Path, step: int | None) -> Path:
    return folder / ("features.parquet" if step is None else f"step-{step:09d}.parquet")


def write_vectors(
    folder: Path, step: int | None, batches: Iterable[tuple[Sequence[str], np.ndarray]]
) -> None:
    """Write (image ids, (B, C) vectors) batches for a snapshot, or for the final weights."""
    with pq.ParquetWriter(_file(folder, step), VECTORS, use_dictionary=False) as writer:
        for ids, vectors in batches:
            rows = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            writer.write_table(pa.table({"image_id": ids, "vector": rows}).cast(VECTORS))


def write_named(folder: Path, labels: Mapping[str, str]) -> None:
    """Store the zero-shot label of each picture."""
    pq.write_table(
        pa.table([list(labels), list(labels.values())], schema=NAMED), folder / "named.parquet"
    )


@dataclass(frozen=True)
class ProbeFeatures:
    """A folder of cached features for a labelled set."""

    path: Path
    steps: int  # how long the model was trained
    snapshots: list[int]

    @classmethod
    def read(cls, path: Path) -> "ProbeFeatures":
        facts = read_manifest(path, "features")
        return cls(path, facts["steps"], facts["snapshots"])

    def vectors(self, ids: pa.ChunkedArray, step: int | None = None) -> np.ndarray:
        """Return the (N, C) features of the given pictures."""
        table = read_table(_file(self.path, step), VECTORS)
        rows = pc.index_in(ids, table["image_id"].combine_chunks())
        if rows.null_count:
            raise CutlineError(f"{self.path}: was made for other pictures; run `dvc repro`")
        return pc.list_flatten(table["vector"]).to_numpy().reshape(len(table), -1)[rows.to_numpy()]

    def named(self, ids: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """Return the pictures' zero-shot labels, or None for a model that reads no text."""
        if not (file := self.path / "named.parquet").exists():
            return None
        table = read_table(file, NAMED)
        return table["label"].take(pc.index_in(ids, table["image_id"].combine_chunks()))


UMAP = TableArtifact(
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
