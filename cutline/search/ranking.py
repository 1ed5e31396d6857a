"""Rank a catalogue's pictures by a model and by the words of their captions together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

import numpy as np

from cutline.core.errors import CutlineError, suggest
from cutline.corpus.dates import certain_date
from cutline.corpus.listing import sources_of
from cutline.search.catalogue import Catalogue, days
from cutline.search.index import SearchIndex
from cutline.search.indexing import Found
from cutline.search.vectors import Vectors
from cutline.search.words import parse

_SHORTLIST = 400  # the best by their codes, which are scored again exactly
_FIRST = 10.0  # puts a picture above any cosine
_NO_SCORE = -2.0
_FITTED_ON = 200


@dataclass(frozen=True)
class Filters:
    documents: Sequence[str] = ()  # files, folders or sites
    since: str | None = None
    until: str | None = None
    captioned: bool | None = None

    def __post_init__(self) -> None:
        for name in ("since", "until"):
            if given := getattr(self, name):
                if not (date := certain_date(given)):
                    raise CutlineError(
                        f"write the date '{given:.40}' as YYYY, YYYY-MM or YYYY-MM-DD"
                    )
                object.__setattr__(self, name, date)

    def allowed(self, catalogue: Catalogue) -> np.ndarray:
        """A picture dated 1944 passes for any part of 1944, and one with no date for none."""
        passes, known = np.ones(len(catalogue), bool), catalogue.document_names
        passes[[row for row, own in catalogue.corrections.items() if own.left_out]] = False
        if odd := [name for name in self.documents if name not in known]:
            raise CutlineError(f"no picture is from '{odd[0]:.200}'; {suggest(odd[0], known)}")
        if self.documents:
            passes &= np.isin(catalogue.documents, list(map(known.index, self.documents)))
        if self.since:
            passes &= catalogue.last_days >= days(self.since)[0]
        if self.until:
            passes &= (catalogue.first_days > 0) & (catalogue.first_days <= days(self.until)[1])
        if self.captioned is not None:
            passes &= catalogue.captioned == self.captioned
        return passes


@dataclass(frozen=True)
class Ranked:
    row: int
    score: float | None  # the model's cosine, if it has seen the picture and the query
    matched: list[str]  # "words" for its caption or credit, "model" for what it shows, or neither


@dataclass(frozen=True)
class Ranking:
    hits: list[Ranked]
    total: int  # of all pages
    by_words: int = 0
    nothing_fits: bool = False


def rank(
    catalogue: Catalogue,
    vectors: Vectors,
    allowed: np.ndarray,
    page: slice,
    query: np.ndarray | None = None,
    words: str = "",
    least: float | None = None,
) -> Ranking:
    """Captions that have the `words` come first. Within each part, the model's score decides.

    Args:
        least: The cosine under which a picture does not fit, if that is known.
    """
    matches, is_exact = parse(words)
    found = (own for match in matches if (own := catalogue.matching(match) & allowed).any())
    by_words = next(found, np.zeros(len(allowed), bool))
    seen = vectors.has & allowed if query is not None else np.zeros(len(allowed), bool)
    shown = by_words if is_exact else by_words | seen if words or query is not None else allowed
    rows, scores = np.flatnonzero(shown), np.full(len(allowed), _NO_SCORE, np.float32)
    first = by_words
    if query is not None:
        scores = np.where(seen, vectors.scores(query), scores)
        first = by_words | _likely_to_match(scores, seen, by_words, catalogue.captioned)
    best = _best(rows, scores, first, max(page.stop, _SHORTLIST))
    if query is not None and not vectors.is_exact and seen[best[:_SHORTLIST]].any():
        again = best[:_SHORTLIST][seen[best[:_SHORTLIST]]]
        scores[again] = np.einsum("ij,j->i", vectors.of(again), query)
        best[:_SHORTLIST] = _best(np.sort(best[:_SHORTLIST]), scores, first, _SHORTLIST)
    fits = seen & (scores >= (_NO_SCORE if least is None else least))
    hits = [
        Ranked(
            int(row),
            float(scores[row]) if seen[row] else None,
            ["words"] * int(by_words[row]) + ["model"] * int(fits[row]),
        )
        for row in best[page]
    ]
    is_asked = bool(words) or query is not None
    nothing = is_asked and not by_words.any() and (is_exact or not _any_fits(scores[seen], least))
    return Ranking(hits, len(rows), int(by_words.sum()), nothing)


def search_catalogue(
    index: SearchIndex,
    sources: Sequence[Path],
    filters: Filters,
    top: int,
    query: np.ndarray,
    words: str,
    least: float | None,
) -> list[Found]:
    """One search of an index, whose own sources stand in if none are given."""
    catalogue = Catalogue(sources or sources_of(index.pictures["source"].unique().to_pylist()))
    vectors, rows = Vectors(len(catalogue), always_exact=True), catalogue.rows_in(index.pictures)
    vectors.put(rows[rows >= 0], index.vectors if rows.min() >= 0 else index.vectors[rows >= 0])
    allowed = filters.allowed(catalogue) & vectors.has
    hits = rank(catalogue, vectors, allowed, slice(top), query, words, least).hits
    return [
        Found(
            catalogue.sources[about["source"]].path,
            about["name"],
            about["path"],
            hit.score or 0.0,
            tuple(hit.matched),
            about["caption"],
        )
        for hit, about in zip(hits, catalogue.about([hit.row for hit in hits]), strict=True)
    ]


def _best(rows: np.ndarray, scores: np.ndarray, first: np.ndarray, count: int) -> np.ndarray:
    """Ties go by row, so that pages neither overlap nor leave gaps."""
    keys = -(scores[rows].astype(np.float64) + _FIRST * first[rows])
    if count < len(rows):
        edge = np.partition(keys, count - 1)[count - 1]
        near = np.concatenate([np.flatnonzero(keys < edge), np.flatnonzero(keys == edge)])[:count]
        rows, keys = rows[near], keys[near]
    return rows[np.argsort(keys, kind="stable")]


def _any_fits(scores: np.ndarray, least: float | None) -> bool:
    """`least` suits a few hundred pictures. Among more, the best one scores higher by chance."""
    if least is None or not len(scores):
        return bool(len(scores))
    best_of = [NormalDist().inv_cdf(1 - 1 / n) for n in (max(len(scores), _FITTED_ON), _FITTED_ON)]
    luck = scores.std() * (best_of[0] - best_of[1])
    return bool(scores.max() >= least + luck or (scores >= least).mean() > 1 / _FITTED_ON)


def _likely_to_match(
    scores: np.ndarray, seen: np.ndarray, by_words: np.ndarray, captioned: np.ndarray
) -> np.ndarray:
    """Pictures with no caption, down to the score above which half of the captions match."""
    none, bare = np.zeros(len(seen), bool), seen & ~captioned
    if not (bare.any() and by_words.any()):
        return none
    best = _best(np.flatnonzero(seen & captioned), scores, none, 2 * int(by_words.sum()))
    hits = by_words[best]
    ends = np.flatnonzero(hits & (2 * np.cumsum(hits) >= np.arange(1, len(best) + 1)))
    return bare & (scores >= scores[best[ends[-1]]]) if len(ends) else none
