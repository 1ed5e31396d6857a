"""An exact index of pictures, with a table that says which picture each of its rows is.

The vectors are stored as FAISS stores an IndexFlatIP, but without FAISS: on macOS, its copy of
OpenMP and torch's crash in one process.
"""

import struct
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


@dataclass
class SearchIndex:
    model: str  # a hash of its weights
    vectors: np.ndarray  # (N, D) of unit length
    pictures: pa.Table

    @classmethod
    def empty(cls, model: str, width: int) -> "SearchIndex":
        return cls(model, np.zeros((0, width), np.float32), PICTURES.empty_table())

    @classmethod
    def read(cls, path: Path) -> "SearchIndex":
        model = read_manifest(path, KIND)["model"]
        try:
            pictures = read_table(path / "pictures.parquet", PICTURES)
            with (path / "index.faiss").open("rb") as file:
                width = _HEADER.unpack(file.read(_HEADER.size))[1]
                vectors = np.fromfile(file, "<f4").reshape(len(pictures), width)
            if np.allclose(np.einsum("ij,ij->i", vectors, vectors), 1, atol=0.01):
                return cls(model, vectors, pictures)
        except (CutlineError, OSError, ValueError, struct.error):
            pass
        raise CutlineError(f"{path}: is damaged; delete it, and the next search makes it anew")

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
