"""Rows in a crowd of nearly equal ones, among which no bound can choose.

A member's best matches lie close to the crowd's leader, so they are found there, by matrix products
in double precision, and the search of all pairs leaves that row out.
"""

from collections.abc import Callable, Iterator

import numpy as np

from cutline.dynamics.dcs import chunks
from cutline.dynamics.score_bounds import SLACK, Projection
from cutline.dynamics.shortlist import GRID

Features = Callable[[np.ndarray], np.ndarray]  # of rows, in double precision

_SAMPLE = 512  # rows; a crowd that it misses is too small to cost much
_FEWEST = 64
_REACH = 1e-3  # a member's score with its leader is at most about this far under 1


def crowd_matches(
    projection: Projection, images: np.ndarray, k: int, features: Features
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Some rows at a time, with their (M, k) exact matches and scores."""
    table, is_free = projection.table, np.ones(len(images), bool)
    sample = np.random.default_rng(0).permutation(len(table))[:_SAMPLE]
    for leader in sample[(table[sample] @ table[sample].T >= 1 - _REACH).sum(1) > 2]:
        if not is_free[leader]:
            continue
        bounds = table @ table[leader]
        members = np.flatnonzero(is_free & (bounds >= 1 - _REACH))
        is_free[members] = False
        if len(members) < _FEWEST:
            continue
        # A distance is sqrt(2 - 2 * score). Members are within a radius of the leader, so a match
        # that is within two of a member is within three of the leader.
        lows = bounds[members] - 2 * projection.rest[members] * projection.rest[leader] - SLACK
        gap = 1 - float(lows.min())
        others = np.flatnonzero(bounds >= 1 - 9 * gap - SLACK)
        for rows in (members[part] for part in chunks(len(members), 16_384)):
            matches, scores = _best(rows, others, images, k, features)
            is_sure = scores[:, -1] >= 1 - 4 * gap
            yield rows[is_sure], matches[is_sure], scores[is_sure]


def _best(
    rows: np.ndarray, others: np.ndarray, images: np.ndarray, k: int, features: Features
) -> tuple[np.ndarray, np.ndarray]:
    """`others` are in order, so that a tie goes to the lowest."""
    query_features = features(rows)
    matches, ticks = np.full((len(rows), k), -1), np.full((len(rows), k), -np.inf)
    for columns in (others[part] for part in chunks(len(others))):
        theirs = GRID * features(columns)
        for part in chunks(len(rows), 512):
            tile = query_features[part] @ theirs.T
            np.round(tile, out=tile)
            np.putmask(tile, images[rows[part], None] == images[columns], -np.inf)
            candidates, values, each = [matches[part]], [ticks[part]], np.arange(len(tile))
            for _ in range(k):
                best = tile.argmax(1)
                candidates.append(columns[best, None])
                values.append(tile[each, best, None])
                tile[each, best] = -np.inf
            order = np.argsort(-np.hstack(values), kind="stable")[:, :k]
            matches[part] = np.take_along_axis(np.hstack(candidates), order, 1)
            ticks[part] = np.take_along_axis(np.hstack(values), order, 1)
    return matches, ticks / GRID
