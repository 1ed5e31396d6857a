"""How well scores rank pictures for queries, one figure a query."""

import numpy as np
from scipy.special import logsumexp

from cutline.corpus.recall import ranks


def own_ranks(scores: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The rank of each caption's own picture, from 1. A tie is a miss."""
    return np.asarray(1 + ranks(scores, owners[:, None] == np.arange(scores.shape[1])))


def log_likelihoods(scores: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Of each caption's own picture under a softmax, at the temperature that suits the scores.

    A wider lead counts even where the rank is 1 already, so it needs fewer captions than ranks do.
    """
    standard = (scores - scores.mean(1, keepdims=True)) / max(float(scores.std(1).mean()), 1e-9)
    own = standard[np.arange(len(owners)), owners]
    tried = (scale * own - logsumexp(scale * standard, 1) for scale in np.geomspace(0.25, 8, 16))
    return np.asarray(max(tried, key=np.mean))


def average_precisions(scores: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """For each row that has both relevant and other columns. A tie is a miss."""
    rows = relevant.any(1) & ~relevant.all(1)
    scores, relevant = scores[rows], relevant[rows]
    hits = np.take_along_axis(relevant, np.lexsort((relevant, -scores)), 1)
    precisions = hits.cumsum(1) / np.arange(1, hits.shape[1] + 1)
    return np.asarray((precisions * hits).sum(1) / hits.sum(1))


def standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else np.inf


def by_picture(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The mean over each picture's captions, which are not independent of each other."""
    return np.bincount(owners, values) / np.bincount(owners)
