"""The data of the downstream tasks: pictures, as in a corpus, with one table of their own."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from cutline.core.errors import CutlineError
from cutline.core.folders import MANIFEST, read_json, read_manifest
from cutline.core.parquet import Row, TableArtifact, read_batches, read_table, schema

QUESTIONS_KIND, SEQUENCES_KIND = "set of questions", "set of sequences"
RELATIONS = ("before", "now", "after")

_KEYS = schema(id=pa.string(), image_id=pa.string(), split=pa.string(), text=pa.string())
# A word of VCR. One that is a tag has the number of its object, from 1, and the others have 0.
_WORDS = pa.list_(pa.struct([("word", pa.string()), ("object", pa.int32())]))


@dataclass(frozen=True)
class TaskTable:
    kind: str
    file: str
    columns: pa.Schema
    holds: str  # in words, for messages

    def read(self, path: Path) -> pa.Table:
        read_manifest(path, self.kind)
        if not (path / self.file).exists():
            raise CutlineError(f"{path}: does not hold {self.holds}; correct the task's kind")
        return read_table(path / self.file, self.columns).combine_chunks()


VQA = TaskTable(
    QUESTIONS_KIND,
    "questions.parquet",
    pa.schema(
        [
            *_KEYS,
            *schema(answers=pa.list_(pa.string())),  # none, in a test split that hides them
            pa.field("answer_type", pa.string()),
        ]
    ),
    "open questions",
)
VCR = TaskTable(
    QUESTIONS_KIND,
    "choices.parquet",
    pa.schema(
        [
            *_KEYS,
            *schema(
                question=_WORDS,
                answers=pa.list_(_WORDS),
                rationales=pa.list_(_WORDS),
                objects=pa.list_(pa.string()),
                boxes=pa.list_(pa.list_(pa.float32())),
            ),
            pa.field("answer", pa.int32()),
            pa.field("rationale", pa.int32()),
        ]
    ),
    "VCR's multiple choices",
)
SEQUENCES = TaskTable(
    SEQUENCES_KIND,
    "sequences.parquet",
    pa.schema([*_KEYS, *schema(sequence=pa.string(), position=pa.float64(), relation=pa.string())]),
    "sequences",
)


def is_synthetic(path: Path) -> bool:
    """For any set of pictures."""
    return bool(read_json(path / MANIFEST).get("synthetic"))


def read_vcr_boxes(path: Path) -> dict[str, np.ndarray]:
    """The (N, 4) boxes that each picture's tags refer to. Any other set has none."""
    if not (path / VCR.file).exists():
        return {}
    columns = pa.schema([VCR.columns.field(name) for name in ("image_id", "boxes")])
    return {
        row["image_id"]: np.array(row["boxes"], np.float32).reshape(-1, 4)
        for batch in read_batches(path / VCR.file, columns, 4096)
        for row in batch.to_pylist()
    }


def pages_in(table: pa.Table) -> Iterator[tuple[str, list[list[Row]]]]:
    """Each sequence with its pictures in order, and each picture's rows by their text."""
    pages = (
        pl.DataFrame(table)
        .sort("sequence", "position", "text", maintain_order=True)
        .group_by("sequence", "position", maintain_order=True)
        .agg(page=pl.struct(table.column_names))
    )
    yield from pages.group_by("sequence", maintain_order=True).agg("page").iter_rows()


NEAREST = TableArtifact("nearest", schema(image_id=pa.string(), match_id=pa.string()))
