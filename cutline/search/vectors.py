"""One model's vectors for the rows of a catalogue, which may still be coming in."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import simsimd

from cutline.core.machine import Machine
from cutline.search.index import IndexFile

EXACT_BYTES = 128 << 20  # more than this are held as 8-bit codes
_BLOCK = 4096


class Vectors:
    """A large collection's `scores` are near the true ones, and `of` reads those from the file."""

    def __init__(self, count: int, *, always_exact: bool = False) -> None:
        self._always_exact = always_exact
        self.has = np.zeros(count, bool)
        self._values: np.ndarray | None = None  # (N, D)
        self._file: IndexFile | None = None
        self._places = np.full(count, -1, np.int32)  # in the file
        self.is_exact = True
        self._threads = min(8, Machine.from_environment().cores)
        self._pool = ThreadPoolExecutor(self._threads)

    def load(self, file: IndexFile, rows: np.ndarray) -> None:
        """`rows` are those of the file's pictures, or -1."""
        for start in range(0, len(rows), _BLOCK):
            own = rows[start : start + _BLOCK]
            block = file.read(start, len(own))
            self.put(own[own >= 0], block if own.min() >= 0 else block[own >= 0])
        if self.is_exact:
            file.close()
        else:
            self._places[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
            self._file, file.pictures = file, None  # which would only take memory

    def put(self, rows: np.ndarray, vectors: np.ndarray) -> None:
        if not len(rows):
            return
        if self._values is None:
            shape = len(self.has), vectors.shape[1]
            self.is_exact = self._always_exact or 4 * shape[0] * shape[1] <= EXACT_BYTES
            self._mean, self._steps = vectors.mean(0), np.zeros(shape[0], np.float32)
            self._values = np.zeros(shape, np.float32 if self.is_exact else np.int8)
        if self.is_exact:
            self._values[rows] = vectors
        else:
            self._values[rows], self._steps[rows] = _codes(vectors - self._mean)
        self.has[rows] = True

    def scores(self, query: np.ndarray) -> np.ndarray:
        """(N,) inner products, which mean nothing for a row that it lacks."""
        if self._values is None:
            return np.zeros(len(self.has), np.float32)
        if self.is_exact:  # not by BLAS, whose threads would spin while the next text is read
            return np.asarray(np.einsum("ij,j->i", self._values, query.astype(np.float32)))
        codes, step = _codes(query[None])
        parts = self._pool.map(
            lambda block: simsimd.cdist(codes, block, "dot", out_dtype="float32"),
            np.array_split(self._values, self._threads),
        )
        dots = np.concatenate([np.asarray(part)[0] for part in parts])
        return np.asarray(dots * self._steps * step + np.float32(self._mean @ query))

    def of(self, rows: np.ndarray) -> np.ndarray:
        assert self._values is not None
        if self.is_exact:
            return self._values[rows]
        places = self._places[rows]
        if self._file and (places >= 0).all():
            return self._file.take(places)
        return np.asarray(self._values[rows] * self._steps[rows, None] + self._mean)

    def sample(self, count: int) -> np.ndarray:
        """Rows that it has, the same each time."""
        rows = np.flatnonzero(self.has)
        return np.sort(np.random.default_rng(0).choice(rows, min(count, len(rows)), replace=False))


def _codes(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vector as whole numbers up to 127, and what one of those is worth."""
    steps = (np.maximum(vectors.max(1), -vectors.min(1)) / 127).clip(1e-12).astype(np.float32)
    scaled = vectors / steps[:, None]
    return np.rint(scaled, out=scaled).astype(np.int8), steps
