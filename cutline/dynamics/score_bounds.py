"""Reduce the features by PCA to short rows whose inner products bound the true scores."""

from dataclasses import dataclass

import numpy as np

from cutline.dynamics.dcs import Similarity, map_chunks_in_parallel, unit

ROUNDING_TOLERANCE = 2e-5  # covers single precision's error in an inner product of unit rows
_SAMPLE = 8192
_TAIL = 2e-4  # the share of the energy that is left out
_BEYOND_SPAN = 1e-3  # the share that may be ignored to find the axes faster


@dataclass(frozen=True)
class PcaProjection:
    """Features on their principal axes, largest first, with the norm of each row's residual.

    DCS's three parts are all linear in one vector but for their lengths, so about a third of the
    axes hold nearly everything, even where the vectors have no structure. By Cauchy-Schwarz, the
    true score of rows i and j is within `rest[i] * rest[j]` of their inner product in `body`.
    """

    table: np.ndarray  # (N, R + 1): the body, then the rest. Its inner products are upper bounds.

    @classmethod
    def of(cls, similarity: Similarity, vectors: np.ndarray, rows: np.ndarray) -> "PcaProjection":
        axes = _principal_axes(similarity, vectors, rows)
        width = len(similarity.terms) * vectors.shape[1] if axes is None else axes.shape[1]
        projection = cls(np.zeros((len(rows), width + 1), np.float32))

        def project(part: slice) -> None:
            features = similarity.features(vectors[rows[part]])
            projection.body[part] = features if axes is None else features @ axes
            if axes is not None:
                lost = squared_norms(features) - squared_norms(projection.body[part])
                projection.rest[part] = np.sqrt(lost.clip(0) + ROUNDING_TOLERANCE / 4)

        map_chunks_in_parallel(project, len(rows), 512)
        return projection

    @property
    def body(self) -> np.ndarray:
        return self.table[:, :-1]

    @property
    def rest(self) -> np.ndarray:
        return self.table[:, -1]

    def beyond(self, width: int) -> np.ndarray:
        """Return the norm of each row beyond its first `width` axes."""
        return np.asarray(np.sqrt(squared_norms(self.table[:, width:])))


def squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _principal_axes(
    similarity: Similarity, vectors: np.ndarray, rows: np.ndarray
) -> np.ndarray | None:
    """Estimate the principal axes from a sample, or return None if rows are too few to gain."""
    width = len(similarity.terms) * vectors.shape[1]
    if len(rows) <= 4 * width:
        return None
    count = max(2 * width, min(len(rows) // 8, _SAMPLE))
    drawn = vectors[np.random.default_rng(0).permutation(rows)[:count]]
    sample = similarity.features(drawn)
    span, within, total = None, sample, squared_norms(sample).sum(dtype=np.float64)
    if len(similarity.terms) > 1:
        # Where the lengths vary little, the axes lie in the span of what is linear in the vectors.
        linear = np.linalg.qr(sample.T @ unit(drawn))[0]
        if total - squared_norms(inside := sample @ linear).sum() <= _BEYOND_SPAN * total:
            span, within = linear, inside
    energy, axes = np.linalg.eigh((within.T @ within).astype(np.float64))  # smallest first
    axes = axes[:, np.searchsorted(np.cumsum(energy), _TAIL * total) :][:, ::-1]
    return np.ascontiguousarray(axes if span is None else span @ axes, np.float32)
