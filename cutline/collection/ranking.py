"""Hybrid ranking: combine full-text matches with the model's cosine similarity.

It asks the store only for the top few rows under a mask, so the index may be approximate. Here
`seen` is the mask of allowed rows that have a vector, and `least` is the minimum cosine for a
match.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from cutline.collection.vectors import Vectors

_FITTED_ON = 200  # about as many pictures as a model's threshold was chosen on
_MOST_COMPARED = 1000  # captioned pictures by which those with no caption are judged


@dataclass(frozen=True)
class Masks:
    """Boolean arrays by row: which pass the filters, have a vector or caption, or match words."""

    allowed: np.ndarray
    encoded: np.ndarray
    captioned: np.ndarray
    by_words: np.ndarray | None = None  # None if no words were asked for
    only_words: bool = False  # for a quoted phrase, nothing else will do


@dataclass(frozen=True)
class Ranking:
    """One page of rows, best first, with their cosines."""

    rows: list[int]
    scores: list[float | None]  # None for a picture that the model has not scored
    total: int  # hits on all pages
    nothing_fits: bool = False


def rank(
    vectors: Vectors, masks: Masks, query: np.ndarray | None, page: slice, least: float | None
) -> Ranking:
    """Rank the allowed rows, and return the slice `page` of them.

    First come the pictures that match the words, mixed with uncaptioned ones that probably would,
    in order of cosine. Then come word matches that have no vector yet, and then all others by
    cosine.

    Args:
        query: The query's vector. With None, the rows stay in their stored order.
        least: The minimum cosine for a match, if the model has one.
    """
    nothing = np.zeros_like(masks.allowed)
    by_words = nothing if masks.by_words is None else masks.by_words
    if query is None:
        rows = np.flatnonzero(masks.allowed if masks.by_words is None else by_words)
        shown = rows[page].tolist()
        return Ranking(
            shown, [None] * len(shown), len(rows), masks.by_words is not None and not len(rows)
        )
    seen = masks.allowed & masks.encoded
    scores: dict[int, float | None] = {}

    def add(rows: np.ndarray, values: np.ndarray) -> None:
        for row, score in zip(rows.tolist(), values.tolist(), strict=True):
            scores.setdefault(row, score)

    if has_words := bool(by_words.any()):
        first = [vectors.nearest(query, by_words & seen, page.stop)]
        if not masks.only_words:
            first.append(
                _likely_to_match(vectors, query, seen, by_words, masks.captioned, page.stop)
            )
        rows, values = map(np.concatenate, zip(*first, strict=True))
        order = np.lexsort((rows, -values))
        add(rows[order], values[order])
        scores |= dict.fromkeys(np.flatnonzero(by_words & ~seen)[: page.stop].tolist())
    if len(scores) < page.stop and not masks.only_words:
        add(*vectors.nearest(query, seen & ~by_words, page.stop + len(scores)))
    best = next(iter(scores.values()), None)
    fits = has_words or (best is not None and _any_fits(vectors, query, seen, best, least))
    total = int(np.count_nonzero(by_words if masks.only_words else by_words | seen))
    return Ranking(list(scores)[page], list(scores.values())[page], total, not fits)


def sample_of(mask: np.ndarray, count: int) -> np.ndarray:
    """Return a fixed random sample of the rows that a mask allows."""
    rows = np.flatnonzero(mask)
    return np.sort(np.random.default_rng(0).choice(rows, min(count, len(rows)), replace=False))


def _any_fits(
    vectors: Vectors, query: np.ndarray, seen: np.ndarray, best: float, least: float | None
) -> bool:
    """Tell whether the best score shows a real match, and not chance.

    The threshold `least` was fitted on a few hundred pictures. Among more, the best one scores
    higher by chance, so the threshold is raised.
    """
    count = int(np.count_nonzero(seen))
    if least is None or best < least or count <= _FITTED_ON:
        return least is None or best >= least
    sample = np.einsum("ij,j->i", vectors.of(sample_of(seen, 10 * _FITTED_ON)), query)
    # The best of n normal scores is about this many standard deviations above their mean.
    best_of = [NormalDist().inv_cdf(1 - 1 / n) for n in (count, _FITTED_ON)]
    luck = sample.std() * (best_of[0] - best_of[1])
    # It also counts if a larger share of pictures passes the threshold than chance would give.
    return bool(best >= least + luck or (sample >= least).mean() > 1 / _FITTED_ON)


def _likely_to_match(
    vectors: Vectors,
    query: np.ndarray,
    seen: np.ndarray,
    by_words: np.ndarray,
    captioned: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and scores of uncaptioned pictures that would probably match the words.

    The captioned pictures calibrate the cosine. The cutoff is the lowest score of a word match at
    or above which at least half of them match the words. Up to `count` uncaptioned pictures that
    reach it are returned.
    """
    bare, none = seen & ~captioned & ~by_words, (np.zeros(0, np.int64), np.zeros(0, np.float32))
    if not bare.any():
        return none
    # Beyond twice the number of matches, precision cannot reach one half.
    compared = min(2 * int(np.count_nonzero(by_words)), _MOST_COMPARED)
    rows, scores = vectors.nearest(query, seen & (captioned | by_words), compared)
    hits = by_words[rows]
    ends = np.flatnonzero(hits & (2 * np.cumsum(hits) >= np.arange(1, len(rows) + 1)))
    if not len(ends):
        return none
    rows, values = vectors.nearest(query, bare, count)
    return rows[values >= scores[ends[-1]]], values[values >= scores[ends[-1]]]
