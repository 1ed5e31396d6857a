"""Dynamic Contexts based Similarity (Ma et al., Eq. 6)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cutline.artifacts.metric import Metric

CHUNK = 2048  # rows at once


def unit(rows: np.ndarray) -> np.ndarray:
    """A row of zeros stays so, which makes its cosine with anything 0."""
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))[:, None]
    return (rows / np.where(norms > 0, norms, 1)).astype(rows.dtype, copy=False)


def chunks(count: int, size: int = CHUNK) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


@dataclass(frozen=True)
class Similarity:
    """A weighted sum of cosines, each after its own linear map. None is the identity."""

    terms: tuple[tuple[float, np.ndarray | None], ...] = ((1.0, None),)

    @classmethod
    def of(cls, metric: Metric | None) -> "Similarity":
        """DCS or, with no metric, plain caption similarity."""
        if metric is None:
            return cls()
        w = metric.w.astype(np.float64) / np.abs(metric.w).max()  # cosines ignore the scale
        terms = (metric.delta, w.T), (1.0, None), (metric.delta_t, w)
        return cls(tuple(term for term in terms if term[0] > 0))

    @property
    def total(self) -> float:
        """The score of a caption with itself."""
        return sum(weight for weight, _ in self.terms)

    def features(self, vectors: np.ndarray) -> np.ndarray:
        """(N, D) to (N, 3D) unit rows, whose inner product is the score over `total`."""
        x = unit(vectors)
        parts = [
            (weight / self.total) ** 0.5
            * (x if matrix is None else unit(x @ matrix.astype(x.dtype, copy=False)))
            for weight, matrix in self.terms
        ]
        return np.concatenate(parts, axis=1)

    def scores(self, vectors: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Eq. 6 in double precision, for each (first, second) pair of rows."""
        scores = np.empty(len(first))
        for part in chunks(len(first)):
            rows, at = np.unique([first[part], second[part]], return_inverse=True)
            features = self.features(vectors[rows].astype(np.float64))
            scores[part] = np.einsum("ij,ij->i", *features[at.reshape(2, -1)])
        return scores * self.total
