"""The pairs file, which lists each caption's best matches among other pictures' captions."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cutline.core.folders import FORMAT_VERSION
from cutline.core.parquet import TableArtifact, read_table, refuse_to_replace, schema

KIND = "set of pairs"
FILE = "pairs.parquet"
PAIRS = schema(id=pa.string(), match_id=pa.string(), score=pa.float64())


def write_pairs(path: Path, columns: Mapping[str, object]) -> None:
    stamp = {"kind": KIND, "format_version": str(FORMAT_VERSION)}
    partial = path.with_name(f".{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, PAIRS.with_metadata(stamp)), partial)
    partial.replace(path)


def refuse_to_overwrite(path: Path) -> None:
    """Raise an error if `path` holds anything but an earlier file of pairs."""
    if not (path.is_file() and not path.stat().st_size):
        refuse_to_replace(path, PAIRS.names, "file of pairs")


class Matches:
    """An index of the pairs among some captions, by caption number or by picture number."""

    def __init__(self, folder: Path, ids: pa.ChunkedArray, numbers: np.ndarray) -> None:
        """Load the pairs among `ids`. `numbers` gives each id's number, counted from 0."""
        table = read_table(folder / FILE, PAIRS)
        anchor, other = (
            pc.index_in(table[name], ids.combine_chunks()).fill_null(-1).to_numpy()
            for name in ("id", "match_id")
        )
        among = (anchor >= 0) & (other >= 0)
        anchors, matches = numbers[anchor[among]], numbers[other[among]]
        self._matches = matches[np.argsort(anchors, kind="stable")]
        counts = np.bincount(anchors, minlength=numbers.max(initial=0) + 1)
        self._starts = np.concatenate([[0], counts.cumsum()])
        self.complete = bool(counts.all())  # whether every number has a match

    def best(self, anchors: np.ndarray) -> np.ndarray:
        """Return each anchor's best match."""
        return self._matches[self._starts[anchors]]

    def draw(self, anchors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Sample one match for each anchor."""
        return self._matches[rng.integers(self._starts[anchors], self._starts[anchors + 1])]


OVERLAP = TableArtifact(
    "overlap", schema(k=pa.int32(), common=pa.int32(), share=pa.float64(), n=pa.int64())
)
NEIGHBOURS = TableArtifact(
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
