"""Pairs of sentences, of which one happens shortly before the other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cutline.core.folders import read_manifest
from cutline.core.parquet import read_table, schema

KIND = "set of events"
# `now` says which of the two is a picture's own event: earlier, later, or both.
EVENTS = schema(
    sequence=pa.string(), earlier=pa.string(), later=pa.string(), now=pa.string(), split=pa.string()
)


@dataclass(frozen=True)
class EventSet:
    """A stored table of (earlier, later) sentence pairs."""

    facts: dict[str, Any]
    table: pa.Table

    @classmethod
    def read(cls, path: Path) -> "EventSet":
        return cls(read_manifest(path, KIND), read_table(path / "events.parquet", EVENTS))

    def texts(self) -> pa.Array:
        """Return the distinct sentences."""
        return pc.unique(
            pa.chunked_array(self.table["earlier"].chunks + self.table["later"].chunks, pa.string())
        )

    def pairs(self, split: str) -> "EventPairs":
        """Return the pairs of one split, as indices into `texts()`."""
        table, texts = self.table.filter(pc.field("split") == split), self.texts()
        earlier, later = (
            pc.index_in(table[side], texts).to_numpy().astype(np.int64)
            for side in ("earlier", "later")
        )
        sequence = pc.index_in(table["sequence"], pc.unique(table["sequence"])).to_numpy()
        is_now = (pc.not_equal(table["now"], other).to_numpy() for other in ("later", "earlier"))
        return EventPairs(earlier, later, sequence, *is_now)


@dataclass(frozen=True)
class EventPairs:
    """Event pairs as parallel (P,) arrays. Sentences are indices into `EventSet.texts()`."""

    earlier: np.ndarray
    later: np.ndarray
    sequence: np.ndarray
    earlier_is_now: np.ndarray
    later_is_now: np.ndarray

    def __len__(self) -> int:
        return len(self.earlier)

    def take(self, rows: np.ndarray | slice) -> "EventPairs":
        return EventPairs(*(column[rows] for column in vars(self).values()))
