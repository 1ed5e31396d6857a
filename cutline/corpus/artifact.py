"""Corpora (pictures with captions) and labelled sets (pictures with classes)."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cutline.core.errors import CutlineError
from cutline.core.folders import read_manifest
from cutline.core.parquet import read_table, schema

SPLITS = ("train", "val", "test")
ORIGIN = ("credit", "page_url", "image_url", "date", "title")  # what a crawl knows of a row
CAPTIONS = pa.schema(
    [
        *schema(id=pa.string(), image_id=pa.string(), text=pa.string(), split=pa.string()),
        *(pa.field(name, pa.string()) for name in (*ORIGIN, "original")),  # before cleaning
        pa.field(
            "read_from", pa.string()
        ),  # a hash of the path of the list or PDF that was scraped
    ]
)
LABELS = schema(image_id=pa.string(), label=pa.string(), split=pa.string())
CLASSES = schema(label=pa.string(), name=pa.string())
REJECTS = schema(source=pa.string(), reason=pa.string()).append(pa.field("detail", pa.string()))


@dataclass(frozen=True)
class Corpus:
    """A stored corpus: its folder, its manifest (`facts`) and its table of captions."""

    path: Path
    facts: dict[str, Any]
    captions: pa.Table
    captions_file: Path

    @classmethod
    def read(cls, path: Path, captions: Path | None = None) -> "Corpus":
        """Read a corpus. `captions` names a later stage's folder to take the captions from."""
        facts = read_manifest(path, "corpus", required=False)
        folder = captions or path
        return cls(path, facts, read_captions(folder), folder / "captions.parquet")

    @classmethod
    def of_pictures(cls, path: Path, captions: Path) -> "Corpus":
        """Pair any set of pictures, such as sequences, with the captions in another folder."""
        return cls(path, {}, read_captions(captions), captions / "captions.parquet")

    def split(self, name: str) -> pa.Table:
        return in_splits(self.captions, [name])


@dataclass(frozen=True)
class LabelledSet:
    """A stored set of pictures with one class each."""

    path: Path
    facts: dict[str, Any]
    labels: pa.Table
    classes: dict[str, str]  # label to name, in class order

    @classmethod
    def read(cls, path: Path) -> "LabelledSet":
        facts = read_manifest(path, "labelled set")
        rows = read_table(path / "classes.parquet", CLASSES).to_pylist()
        classes = {row["label"]: row["name"] for row in rows}
        return cls(path, facts, _read_split_table(path / "labels.parquet", LABELS), classes)

    def class_numbers(self, table: pa.Table) -> Any:
        """Return the index in `classes` of each row's label, as a NumPy array."""
        return pc.index_in(table["label"], pa.array(list(self.classes))).to_numpy().astype("int64")


def read_captions(folder: Path) -> pa.Table:
    return _read_split_table(folder / "captions.parquet", CAPTIONS)


def in_splits(table: pa.Table, splits: Iterable[str]) -> pa.Table:
    return table.filter(pc.is_in(table["split"], pa.array(list(splits))))


def read_rejects(path: Path) -> pa.Table:
    file = path / "rejects.parquet"
    return read_table(file, REJECTS) if file.exists() else REJECTS.empty_table()


def _read_split_table(path: Path, expected: pa.Schema) -> pa.Table:
    table = read_table(path, expected)
    row = pc.index(pc.is_in(table["split"], pa.array(SPLITS)), False).as_py()
    if row >= 0:
        raise CutlineError(
            f"{path}, row {row + 1}: split is '{table['split'][row]}', not train, val or test"
        )
    return table
