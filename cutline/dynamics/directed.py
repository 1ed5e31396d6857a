"""Directed contexts: a metric under which sentences are alike if they lie alike in time.

DCS cannot tell order. W's antisymmetric part holds all of it, and to first order drops out of
Eq. 6. Here a ridge map predicts, from a sentence, the way from its past to its future.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cutline.dynamics.events import EventPairs
from cutline.encoders.embedder import unit

RIDGE = 1.0
MAX_HOPS = 16  # sentences, each way
_CHUNK = 8192


@dataclass(frozen=True)
class Direction:
    """A ridge map from a centred sentence vector to the direction from its past to its future."""

    centre: np.ndarray  # (D,) the mean sentence
    map: np.ndarray  # (D, D)


def fit_direction(vectors: np.ndarray, pairs: EventPairs) -> Direction:
    """Fit the ridge map.

    A sentence's regression target is unit(sum of later sentences) - unit(sum of earlier sentences).
    """
    ends = np.stack([np.tile(pairs.sequence, 2), np.concatenate([pairs.earlier, pairs.later])])
    nodes, numbers = np.unique(ends, axis=1, return_inverse=True)  # a sentence in its sequence
    x, (first, second) = vectors[nodes[1]], numbers.reshape(2, -1)
    step = sparse.csr_array((np.ones(len(pairs), bool), (first, second)), shape=(len(x),) * 2)
    later = step
    for _ in range(MAX_HOPS - 1):
        later = step + later @ step
    later, earlier = (each.tocsr().astype(x.dtype) for each in (later, later.T))
    centre = x.mean(0, np.float64)
    covariance, cross = RIDGE * np.eye(len(centre)), np.zeros((len(centre),) * 2)
    for start in range(0, len(x), _CHUNK):
        part = slice(start, start + _CHUNK)
        centred = x[part] - centre
        covariance += centred.T @ centred
        cross += centred.T @ (unit(later[part] @ x) - unit(earlier[part] @ x))
    return Direction(
        centre.astype(np.float32), np.linalg.solve(covariance, cross).astype(np.float32)
    )
