"""Evaluate on held-out events how well W predicts which event follows which."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import hypergeom

from cutline.dynamics.dcs import Similarity, chunks
from cutline.dynamics.events import EventPairs
from cutline.dynamics.negatives import FalseNegatives
from cutline.dynamics.neighbours import EmbeddingRows, at_random, nearest
from cutline.dynamics.settings import MiningSettings

CANDIDATES = 512
MAX_PAIRS = 16_384


def sample(pairs: EventPairs) -> EventPairs:
    """Draw a fixed random sample of at most `MAX_PAIRS` pairs."""
    return pairs.take(np.sort(np.random.default_rng(0).permutation(len(pairs))[:MAX_PAIRS]))


def recalls(
    w: np.ndarray, vectors: np.ndarray, pairs: EventPairs, negatives: FalseNegatives
) -> dict[str, np.ndarray]:
    """Compute each pair's probability that its later event ranks in the top 1 and 10 of 512.

    The other 511 are drawn from the true negatives among `pairs`. Ranking it against all of those
    gives that chance exactly, with no draw. A tie counts against it.
    """
    laters = vectors[pairs.later]
    pool, better = np.empty((2, len(pairs)), np.int64)
    for part in chunks(len(pairs), 512):
        scores = vectors[pairs.earlier[part]] @ w @ laters.T  # (B, P)
        is_negative = ~negatives.mask(pairs.take(part), pairs)
        true_scores = scores[:, part].diagonal()[:, None]
        pool[part], better[part] = (
            is_negative.sum(1),
            (is_negative & (scores >= true_scores)).sum(1),
        )
    cases, of_pair = np.unique([pool, better], axis=1, return_inverse=True)
    drawn = np.minimum(cases[0], CANDIDATES - 1)
    chances = hypergeom.pmf(
        np.arange(10)[:, None], np.maximum(1, cases[0]), cases[1], drawn
    ).cumsum(0)
    return {f"recall@{k}": chances[k - 1, of_pair.ravel()].clip(0, 1) for k in (1, 10)}


def in_order(w: np.ndarray, vectors: np.ndarray, pairs: EventPairs) -> np.ndarray:
    """Score each pair 1 if f(a, b) > f(b, a), 0 if it is less, and 0.5 for a tie.

    A symmetric W gives only ties.
    """
    lead = np.einsum("ij,ij->i", vectors[pairs.earlier] @ (w - w.T), vectors[pairs.later])
    return np.asarray((1 + np.sign(lead) * (pairs.earlier != pairs.later)) / 2, np.float64)


def context_agreement(
    dcs: Similarity, vectors: np.ndarray, pairs: EventPairs
) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
    """Measure whether an event's neighbour in another sequence has a similar past and future.

    Returns, for each way to pick the neighbour, the mean cosine between the two events' befores
    and between their afters; and each event's sequence. None if too few events have both.
    """
    codes = [
        pairs.sequence.astype(np.int64) * len(vectors) + side
        for side in (pairs.later, pairs.earlier)
    ]
    has = pairs.later_is_now, pairs.earlier_is_now
    events = np.intersect1d(codes[0][has[0]], codes[1][has[1]])
    events = np.sort(np.random.default_rng(0).permutation(events)[: 4 * MAX_PAIRS])
    sequences, texts = np.divmod(events, len(vectors))
    if len(np.unique(sequences)) < 2:
        return None
    contexts = []
    for code, is_now, others in zip(codes, has, (pairs.earlier, pairs.later), strict=True):
        is_context = is_now & np.isin(code, events)
        marks = (
            np.ones(is_context.sum(), np.float32),
            (np.searchsorted(events, code[is_context]), others[is_context]),
        )
        members = csr_array(marks, (len(events), len(vectors)))
        contexts.append(members @ vectors / members.sum(1)[:, None])  # the mean of its inferences
    rows = EmbeddingRows(vectors, texts, sequences)
    neighbours = {
        "dcs": nearest(dcs, rows, MiningSettings()),
        "caption": nearest(Similarity(), rows, MiningSettings()),
        "random": at_random(Similarity(), rows, 1, np.random.default_rng(0)),
    }
    agreement: dict[str, Any] = {
        name: np.mean(
            [np.einsum("ij,ij->i", c, c[matches.rows[:, 0]]) for c in contexts], 0, np.float64
        )
        for name, matches in neighbours.items()
    }
    return agreement, sequences
