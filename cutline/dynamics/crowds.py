"""Find exact neighbours inside crowds: clusters of rows too alike for score bounds to separate.

A member's best matches lie close to the crowd's leader, so they are found there, by matrix products
in double precision, and the search of all pairs leaves that row out.
"""

from collections.abc import Callable, Iterator

import numpy as np

from cutline.dynamics.dcs import chunks
from cutline.dynamics.score_bounds import ROUNDING_TOLERANCE, PcaProjection
from cutline.dynamics.shortlist import SCORE_GRID

RowFeatures = Callable[[np.ndarray], np.ndarray]  # of rows, in double precision

_SAMPLE = 512  # rows; a crowd that it misses is too small to cost much
_MIN_MEMBERS = 64
_MAX_SCORE_GAP = 1e-3  # a member's score with its leader is at most about this far under 1


def crowd_matches(
    projection: PcaProjection, images: np.ndarray, k: int, features: RowFeatures
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield batches of crowd members, with their (M, k) exact matches and scores."""
    table, is_unassigned = projection.table, np.ones(len(images), bool)
    sample = np.random.default_rng(0).permutation(len(table))[:_SAMPLE]
    for leader in sample[(table[sample] @ table[sample].T >= 1 - _MAX_SCORE_GAP).sum(1) > 2]:
        if not is_unassigned[leader]:
            continue
        bounds = table @ table[leader]
        members = np.flatnonzero(is_unassigned & (bounds >= 1 - _MAX_SCORE_GAP))
        is_unassigned[members] = False
        if len(members) < _MIN_MEMBERS:
            continue
        # A distance is sqrt(2 - 2 * score). Members are within a radius of the leader, so a match
        # that is within two of a member is within three of the leader.
        lows = (
            bounds[members]
            - 2 * projection.rest[members] * projection.rest[leader]
            - ROUNDING_TOLERANCE
        )
        gap = 1 - float(lows.min())
        others = np.flatnonzero(bounds >= 1 - 9 * gap - ROUNDING_TOLERANCE)
        for rows in (members[part] for part in chunks(len(members), 16_384)):
            matches, scores = _exact_top_k(rows, others, images, k, features)
            is_sure = scores[:, -1] >= 1 - 4 * gap
            yield rows[is_sure], matches[is_sure], scores[is_sure]


def _exact_top_k(
    rows: np.ndarray, others: np.ndarray, images: np.ndarray, k: int, features: RowFeatures
) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's best `k` among `others`, which are sorted so ties go to the lowest."""
    query_features = features(rows)
    matches, ticks = np.full((len(rows), k), -1), np.full((len(rows), k), -np.inf)
    for columns in (others[part] for part in chunks(len(others))):
        column_features = SCORE_GRID * features(columns)
        for part in chunks(len(rows), 512):
            tile = query_features[part] @ column_features.T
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
    return matches, ticks / SCORE_GRID
