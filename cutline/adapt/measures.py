"""Retrieval metrics, with one value for each query.

`scores` is a (queries, pictures) matrix, and `owners` gives the index of each caption's picture.
"""

import numpy as np
from scipy.special import logsumexp

from cutline.corpus.recall import ranks


def true_pair_ranks(scores: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The rank of each caption's own picture, from 1. A tie is a miss."""
    return np.asarray(1 + ranks(scores, owners[:, None] == np.arange(scores.shape[1])))


def log_likelihoods(scores: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Return each caption's log-likelihood of its own picture, at the best softmax temperature.

    A wider lead counts even where the rank is 1 already, so it needs fewer captions than ranks do.
    """
    standard = (scores - scores.mean(1, keepdims=True)) / max(float(scores.std(1).mean()), 1e-9)
    true_scores = standard[np.arange(len(owners)), owners]
    tried = (
        scale * true_scores - logsumexp(scale * standard, 1) for scale in np.geomspace(0.25, 8, 16)
    )
    return np.asarray(max(tried, key=np.mean))


def average_precisions(scores: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """Return the average precision of each row of scores.

    A tie counts as a miss. Rows in which all columns are relevant, or none is, are left out.
    """
    rows = relevant.any(1) & ~relevant.all(1)
    scores, relevant = scores[rows], relevant[rows]
    hits = np.take_along_axis(relevant, np.lexsort((relevant, -scores)), 1)
    precisions = hits.cumsum(1) / np.arange(1, hits.shape[1] + 1)
    return np.asarray((precisions * hits).sum(1) / hits.sum(1))


def standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else np.inf


def by_picture(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Average the values of each picture's captions, which are not independent of each other."""
    return np.bincount(owners, values) / np.bincount(owners)
