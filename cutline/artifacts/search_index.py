"""A FAISS index of pictures, with a table that says which picture each of its rows is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cutline.artifacts.folder import read_manifest, write_artifact
from cutline.artifacts.parquet import read_table, schema
from cutline.errors import CutlineError

KIND = "search index"
PICTURES = schema(source=pa.string(), name=pa.string(), stamp=pa.string()).append(
    pa.field("path", pa.string())  # only a corpus's originals are not at source/name
)


@dataclass
class SearchIndex:
    model: str  # a hash of its weights
    vectors: Any
    pictures: pa.Table

    @classmethod
    def empty(cls, model: str, width: int) -> "SearchIndex":
        return cls(model, faiss.IndexFlatIP(width), PICTURES.empty_table())

    @classmethod
    def read(cls, path: Path) -> "SearchIndex":
        model = read_manifest(path, KIND)["model"]
        try:
            vectors = faiss.read_index(str(path / "index.faiss"))
            found = cls(model, vectors, read_table(path / "pictures.parquet", PICTURES))
            if vectors.ntotal == len(found.pictures) and _are_unit(vectors):
                return found
        except (CutlineError, OSError, RuntimeError):
            pass
        raise CutlineError(f"{path}: is damaged; delete it, and the next search makes it anew")

    def write(self, path: Path) -> None:
        with write_artifact(path, KIND) as (folder, facts):
            faiss.write_index(self.vectors, str(folder / "index.faiss"))
            pq.write_table(self.pictures, folder / "pictures.parquet")
            facts["model"] = self.model


def _are_unit(index: Any) -> bool:
    """Every vector was when it was stored, so damage shows in their lengths."""
    starts = range(0, index.ntotal, 8192)
    pieces = (index.reconstruct_n(start, min(8192, index.ntotal - start)) for start in starts)
    return all(np.allclose(np.einsum("ij,ij->i", rows, rows), 1, atol=0.01) for rows in pieces)
