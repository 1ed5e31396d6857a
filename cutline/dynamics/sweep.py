"""Exact search on the CPU: every pair is bounded once, and few are scored."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from cutline.dynamics.dcs import chunks
from cutline.dynamics.shortlist import Shortlist
from cutline.dynamics.sketch import squares

log = logging.getLogger(__name__)

TILE = 1024  # rows a side, at most
_WIDTHS = (15, 31, 47, 63, 95, 127, 159, 191, 255, 319, 383, 511, 767)
_GATHER = 150  # the cost of a multiplication in a lone pair, against one in a matrix product


def sweep(shortlist: Shortlist, threads: int) -> None:
    """Rows are put into blocks of similar ones, and each block meets itself and then its nearest.

    That soon raises every row's floor close to its final score. From then on, a tile of short
    heads rules out nearly all of its pairs, for both of their rows at once.
    """
    body = shortlist.sketch.body
    blocks = list(_blocks(body, np.arange(len(body))))
    centres = np.stack([body[rows].mean(0) for rows in blocks])
    nearest = np.argsort(squares(centres) - 2 * centres @ centres.T, axis=1)[:, :3]
    close = {(min(a, b), max(a, b)) for a, row in enumerate(nearest.tolist()) for b in (a, *row)}
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        first = sorted(close, key=lambda pair: pair[0] != pair[1])
        list(pool.map(lambda pair: _dense(shortlist, blocks[pair[0]], blocks[pair[1]]), first))
        sweeper = _Sweeper(shortlist, blocks, _head_width(shortlist))
        later = (
            [b for b in range(a + 1, len(blocks)) if (a, b) not in close]
            for a in range(len(blocks))
        )
        logged_at = time.monotonic()
        for done, _ in enumerate(pool.map(sweeper.meet, range(len(blocks)), later), 1):
            if time.monotonic() - logged_at > 30:
                log.info("searched %.0f%% of the pairs", 100 * (1 - (1 - done / len(blocks)) ** 2))
                logged_at = time.monotonic()


def search_rows(shortlist: Shortlist, rows: np.ndarray) -> None:
    """Compare a few rows with all the others."""
    body = shortlist.sketch.body
    for queries in (rows[part] for part in chunks(len(rows), TILE)):
        own = body[queries]
        for part in chunks(len(body), 4 * TILE):
            shortlist.offer_tile(queries, np.arange(part.start, part.stop), own @ body[part].T)


class _Sweeper:
    def __init__(self, shortlist: Shortlist, blocks: list[np.ndarray], width: int) -> None:
        self._shortlist, self._blocks = shortlist, blocks
        heads = shortlist.sketch.heads(width)
        self._heads = [heads[rows] for rows in blocks]

    def meet(self, first: int, later: list[int]) -> None:
        shortlist, rows = self._shortlist, self._blocks[first]
        body, floor = shortlist.sketch.body, shortlist.floor
        own, space = body[rows], np.empty(TILE * TILE, np.float32)
        for second in later:
            others = self._blocks[second]
            bounds = space[: len(rows) * len(others)].reshape(len(rows), -1)
            np.matmul(self._heads[first], self._heads[second].T, out=bounds)
            open_ = np.flatnonzero((bounds >= floor[rows, None]) | (bounds >= floor[others]))
            if len(open_) * _GATHER > 2 * bounds.size:
                _dense(shortlist, rows, others)
            elif len(open_):
                i, j = np.divmod(open_, len(others))
                products = np.concatenate(
                    [
                        np.einsum("ij,ij->i", own[i[p]], body[others[j[p]]])
                        for p in chunks(len(i), 256)
                    ]
                )
                pair = rows[i], others[j]
                shortlist.offer(
                    np.concatenate(pair), np.concatenate(pair[::-1]), np.tile(products, 2)
                )


def _dense(shortlist: Shortlist, rows: np.ndarray, others: np.ndarray) -> None:
    products = shortlist.sketch.body[rows] @ shortlist.sketch.body[others].T
    shortlist.offer_tile(rows, others, products)
    if others is not rows:
        shortlist.offer_tile(others, rows, np.ascontiguousarray(products.T))


def _blocks(body: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the rows along the direction in which they differ most, until they fit a tile."""
    if len(rows) <= TILE:
        yield rows
        return
    points = body[rows, :64]
    sample = points[:: 1 + len(rows) // 4096]
    sample = sample - sample.mean(0)
    order = rows[np.argsort(points @ np.linalg.eigh(sample.T @ sample)[1][:, -1], kind="stable")]
    del points
    tiles = -(-len(rows) // TILE)
    cut = len(rows) * (tiles // 2) // tiles
    yield from _blocks(body, order[:cut])
    yield from _blocks(body, order[cut:])


def _head_width(shortlist: Shortlist) -> int:
    """The cheapest on a sample: longer heads cost more, and leave fewer pairs open."""
    sketch = shortlist.sketch
    rows = np.random.default_rng(0).permutation(len(sketch.rest))[: 2 * TILE]
    halves, whole = np.array_split(rows, 2), sketch.body.shape[1]
    (a, b), floors = (
        (sketch.body[half] for half in halves),
        [shortlist.floor[half] for half in halves],
    )
    bar = np.minimum(floors[0][:, None], floors[1])
    products, start, costs = np.zeros(bar.shape, np.float32), 0, {}
    for width in (*(w for w in _WIDTHS if w < whole), whole):
        products += a[:, start:width] @ b[:, start:width].T
        rests = (
            np.sqrt(squares(x[:, width:]) + sketch.rest[h] ** 2)
            for x, h in zip((a, b), halves, strict=True)
        )
        share = np.count_nonzero(products + np.outer(*rests) >= bar) / max(1, bar.size)
        costs[width], start = width + share * _GATHER * whole, width
    return min(costs, key=costs.__getitem__)
