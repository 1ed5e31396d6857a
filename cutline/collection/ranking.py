"""Rank a store's pictures by a model and by the words of their captions and fields together.

It asks the store only for the best few under a mask, so an approximate index can stand behind it.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from cutline.collection.vectors import Vectors

_FITTED_ON = 200  # about as many pictures as a model's threshold was chosen on
_MOST_COMPARED = 1000  # captioned pictures by which those with no caption are judged


@dataclass(frozen=True)
class Masks:
    """Which rows a search may give, which have a vector or a caption, and which have its words."""

    allowed: np.ndarray
    encoded: np.ndarray
    captioned: np.ndarray
    by_words: np.ndarray | None = None  # None if no words were asked for
    only_words: bool = False  # for a quoted phrase, nothing else will do


@dataclass(frozen=True)
class Ranking:
    rows: list[int]
    scores: list[float | None]  # None for a picture that the model has not seen
    total: int  # of all pages
    nothing_fits: bool = False


def rank(
    vectors: Vectors, masks: Masks, query: np.ndarray | None, page: slice, least: float | None
) -> Ranking:
    """Pictures that have the words come first. Within each part, the model's score decides.

    Args:
        least: The cosine under which a picture does not fit, if that is known.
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
    best_of = [NormalDist().inv_cdf(1 - 1 / n) for n in (count, _FITTED_ON)]
    luck = sample.std() * (best_of[0] - best_of[1])
    return bool(best >= least + luck or (sample >= least).mean() > 1 / _FITTED_ON)


def _likely_to_match(
    vectors: Vectors,
    query: np.ndarray,
    seen: np.ndarray,
    by_words: np.ndarray,
    captioned: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Pictures with no caption, down to the score above which half of the captions match."""
    bare, none = seen & ~captioned & ~by_words, (np.zeros(0, np.int64), np.zeros(0, np.float32))
    if not bare.any():
        return none
    compared = min(2 * int(np.count_nonzero(by_words)), _MOST_COMPARED)
    rows, scores = vectors.nearest(query, seen & (captioned | by_words), compared)
    hits = by_words[rows]
    ends = np.flatnonzero(hits & (2 * np.cumsum(hits) >= np.arange(1, len(rows) + 1)))
    if not len(ends):
        return none
    rows, values = vectors.nearest(query, bare, count)
    return rows[values >= scores[ends[-1]]], values[values >= scores[ends[-1]]]
