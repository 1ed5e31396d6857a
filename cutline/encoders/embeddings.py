"""Vectors of texts, with the name of the encoder that made them, and vectors of pictures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cutline.core.errors import CutlineError
from cutline.core.folders import read_manifest, write_artifact
from cutline.core.parquet import RowWriter, open_parquet, read_batches, read_table, schema

KIND = "set of embeddings"
FILE = "embeddings.parquet"
VECTOR = schema(vector=pa.list_(pa.float32()))
OF_CAPTIONS = schema(id=pa.string(), image_id=pa.string()).append(pa.field("split", pa.string()))
OF_TEXTS = schema(text=pa.string())
OF_PICTURES = schema(path=pa.string())
_ROWS = 4096


@dataclass(frozen=True)
class Embeddings:
    """Vectors, with a table of `keys` whose row i says what vector i is of."""

    keys: pa.Table
    vectors: np.ndarray  # (N, D), finite and not zero
    encoder: str | None  # a user's own file need not say

    @classmethod
    def read(cls, path: Path, keys: pa.Schema = OF_CAPTIONS) -> "Embeddings":
        """Read the embeddings of an artifact, or of a single file with the same columns."""
        if path.is_dir():
            read_manifest(path, KIND, required=False)
            path /= FILE
        if not path.is_file():
            raise CutlineError(f"{path}: no such file")
        with open_parquet(path, path) as file:
            encoder = (file.schema_arrow.metadata or {}).get(b"encoder")
        table = read_table(path, keys)
        return cls(table, _read_vectors(path, len(table)), encoder.decode() if encoder else None)


def write_embeddings(
    out: Path, keys: pa.Table, vectors: np.ndarray, rows: np.ndarray, encoder: str
) -> None:
    """Write an embeddings artifact, in which row i of `keys` gets `vectors[rows[i]]`.

    The encoder's name goes in the Parquet metadata, so that a copy of the file alone still has it.
    """
    columns = pa.schema([*keys.schema, *VECTOR], {"encoder": encoder})
    with write_artifact(out, KIND) as (folder, facts):
        with pq.ParquetWriter(
            folder / FILE, columns, use_dictionary=False, compression="none"
        ) as writer:
            for start in range(0, len(keys), _ROWS):
                flat = vectors[rows[start : start + _ROWS]].ravel()
                column = pa.FixedSizeListArray.from_arrays(flat, vectors.shape[1])
                writer.write_table(
                    keys[start : start + _ROWS].append_column("vector", column).cast(columns)
                )
        facts.update(encoder=encoder, width=vectors.shape[1])


def write_picture_vectors(file: Path, parts: Iterable[tuple[Sequence[str], np.ndarray]]) -> int:
    """Write batches of paths and their (B, D) vectors, and return the number of rows."""
    count = 0
    with closing(RowWriter(file, pa.schema([*OF_PICTURES, *VECTOR]), use_dictionary=False)) as rows:
        for paths, vectors in parts:
            for path, vector in zip(paths, vectors, strict=True):
                rows.add({"path": path, "vector": vector}, vector.nbytes)
            count += len(paths)
    return count


def _read_vectors(path: Path, count: int) -> np.ndarray:
    """Read and check `count` vectors, batch by batch, so that they are in memory only once."""
    if not count:
        raise CutlineError(f"{path}: has no rows")
    vectors, start = np.empty((0, 0), np.float32), 0
    for batch in read_batches(path, VECTOR, _ROWS):
        widths = pc.list_value_length(batch["vector"]).to_numpy()
        if not start:
            vectors = np.empty((count, widths[0]), np.float32)
        _refuse(
            path,
            start,
            {f"is not {vectors.shape[1]} wide, as the first is": widths != vectors.shape[1]},
        )
        piece = vectors[start : start + len(batch)]
        piece[:] = batch["vector"].flatten().to_numpy(zero_copy_only=False).reshape(piece.shape)
        faults = {
            "holds NaN or infinity": ~np.isfinite(piece).all(1),
            "is zero, and so has no direction": ~piece.any(1),
        }
        _refuse(path, start, faults)
        start += len(batch)
    return vectors


def _refuse(path: Path, start: int, faults: Mapping[str, Any]) -> None:
    """Raise for the first fault that any row has. `faults` maps a message to a mask of rows."""
    for fault, rows in faults.items():
        if rows.any():
            raise CutlineError(f"{path}, row {start + rows.argmax() + 1}: the vector {fault}")


def stream_vectors(folder: Path, ids: pa.ChunkedArray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of (indices into `ids`, vectors) for the captions with those ids."""
    read_manifest(folder, KIND)
    stored = read_table(folder / FILE, schema(id=pa.string()))["id"]
    places = pc.index_in(stored, ids.combine_chunks()).fill_null(-1).to_numpy()
    if (places >= 0).sum() != len(ids):
        raise CutlineError(f"{folder}: was made for other captions; run `dvc repro`")
    start = 0
    for batch in read_batches(folder / FILE, VECTOR, _ROWS):
        batch_places, start = places[start : start + len(batch)], start + len(batch)
        yield (
            batch_places[batch_places >= 0],
            batch["vector"].flatten().to_numpy().reshape(len(batch_places), -1)[batch_places >= 0],
        )
