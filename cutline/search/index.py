"""An exact index of pictures, with a table that says which picture each of its rows is.

The vectors are stored as FAISS stores an IndexFlatIP, but without FAISS: on macOS, its copy of
OpenMP and torch's crash in one process.
"""

import os
import struct
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cutline.core.errors import CutlineError
from cutline.core.folders import read_manifest, write_artifact
from cutline.core.parquet import read_table, schema

KIND = "search index"
PICTURES = schema(source=pa.string(), name=pa.string(), stamp=pa.string()).append(
    pa.field("path", pa.string())  # only a corpus's originals are not at source/name
)
# Its type, width, rows, two unused numbers, that it is trained, its metric, and how many numbers.
_HEADER = struct.Struct("<4siqqq?iQ")


class IndexFile:
    """A stored index, whose vectors are read as they are needed."""

    def __init__(self, path: Path) -> None:
        self.model: str = read_manifest(path, KIND)["model"]
        self._damaged = f"{path}: is damaged; delete it, and the next search makes it anew"
        self._lock = threading.Lock()
        try:
            self.pictures = read_table(path / "pictures.parquet", PICTURES)
            self._file = (path / "index.faiss").open("rb", buffering=0)
            self.width: int = _HEADER.unpack(self._file.read(_HEADER.size))[1]
        except (CutlineError, OSError, struct.error):
            raise CutlineError(self._damaged) from None
        if self._file.seek(0, os.SEEK_END) != _HEADER.size + 4 * self.width * len(self.pictures):
            raise CutlineError(self._damaged)

    def read(self, start: int, count: int) -> np.ndarray:
        with self._lock:
            self._file.seek(_HEADER.size + 4 * self.width * start)
            vectors = np.fromfile(self._file, "<f4", count * self.width).reshape(-1, self.width)
        if not np.allclose(np.einsum("ij,ij->i", vectors, vectors), 1, atol=0.01):
            raise CutlineError(self._damaged)
        return vectors

    def take(self, rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), self.width), "<f4")
        with self._lock:
            for row, vector in zip(rows.tolist(), found, strict=True):
                self._file.seek(_HEADER.size + 4 * self.width * row)
                self._file.readinto(vector.data)
        return found

    def close(self) -> None:
        self._file.close()


@dataclass
class SearchIndex:
    model: str  # a hash of its weights
    vectors: np.ndarray  # (N, D) of unit length
    pictures: pa.Table

    @classmethod
    def empty(cls, model: str) -> "SearchIndex":
        return cls(model, np.zeros((0, 0), np.float32), PICTURES.empty_table())

    @classmethod
    def read(cls, path: Path) -> "SearchIndex":
        with closing(IndexFile(path)) as stored:
            return cls(stored.model, stored.read(0, len(stored.pictures)), stored.pictures)

    def add(self, pictures: Sequence[pa.Table], vectors: Sequence[np.ndarray]) -> None:
        if vectors:
            self.vectors = np.concatenate([self.vectors.reshape(-1, vectors[0].shape[1]), *vectors])
            self.pictures = pa.concat_tables([self.pictures, *pictures])

    def write(self, path: Path) -> None:
        rows, width = self.vectors.shape
        with write_artifact(path, KIND) as (folder, facts):
            with (folder / "index.faiss").open("wb") as file:
                file.write(
                    _HEADER.pack(b"IxFI", width, rows, 1 << 20, 1 << 20, True, 0, rows * width)
                )
                file.write(np.ascontiguousarray(self.vectors, "<f4").data)
            pq.write_table(self.pictures, folder / "pictures.parquet")
            facts["model"] = self.model
