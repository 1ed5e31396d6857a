"""Random access to more vectors than fit in memory, through a mapped scratch file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cutline.core import ranks


class VectorFile:
    """A (rows, D) float32 matrix in a memory-mapped file, which rank 0 writes and all read."""

    def __init__(
        self, path: Path, rows: int, pieces: Iterable[tuple[np.ndarray, np.ndarray]]
    ) -> None:
        """Fill the file from pieces of (row numbers, vectors). Vectors for one row are summed."""
        self._path, self._rows = path, rows
        self._map: np.memmap | None = None
        if ranks.is_first():
            for numbers, vectors in pieces:
                if self._map is None:
                    self._map = np.memmap(path, np.float32, "w+", shape=(rows, vectors.shape[1]))
                # `+=` is quicker, but would add only one of the vectors of a repeated row.
                if len(np.unique(numbers)) == len(numbers):
                    self._map[numbers] += vectors
                else:
                    np.add.at(self._map, numbers, vectors)
            if self._map is not None:
                self._map.flush()
        self._map = None
        ranks.wait()

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        if self._map is None:
            self._map = np.memmap(self._path, np.float32, "r").reshape(self._rows, -1)  # type: ignore[assignment]
        return np.array(np.asarray(self._map)[rows])

    def sample(self, most: int = 50_000) -> np.ndarray:
        """Return up to `most` evenly spaced rows."""
        return self[:: -(-self._rows // most)]

    def __getstate__(self) -> dict[str, object]:
        """Leave out the map when pickling, so that a worker reopens the file and copies no data."""
        return vars(self) | {"_map": None}
