"""Find near-duplicates among fingerprints, without comparing all pairs."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from cutline.images.fingerprint import COARSE, COARSE_RADIUS, are_alike

_PART = 21  # bits
_FLIPS = [
    sum(1 << bit for bit in bits)
    for count in range(COARSE_RADIUS // 3 + 1)
    for bits in combinations(range(_PART), count)
]
_PAIRS = 1 << 18  # at once, which bounds the memory that a large cluster takes


def duplicate_groups(prints: np.ndarray) -> np.ndarray:
    """A group number for each row. Two pictures that are each like a third share its group."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    distinct, rows = np.unique(prints, axis=0, return_inverse=True)
    groups, sets = np.arange(len(distinct)), DisjointSet()
    for first, second in _candidates(distinct, distinct):
        apart = (first < second) & (groups[first] != groups[second])
        first, second = first[apart], second[apart]
        alike = are_alike(distinct[first], distinct[second])
        for a, b in zip(first[alike].tolist(), second[alike].tolist(), strict=True):
            sets.add(a)
            sets.add(b)
            sets.merge(a, b)
            groups[b] = sets[a]  # only a shortcut until the end
    for member in sets:
        groups[member] = sets[member]
    return np.asarray(groups[rows.ravel()])


def first_matches(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each query, the first row of `known` that is like it, or -1."""
    distinct, rows = np.unique(known, axis=0, return_index=True)
    matches = np.full(len(queries), len(known))
    for query, other in _candidates(queries, distinct):
        alike = are_alike(queries[query], distinct[other])
        np.minimum.at(matches, query[alike], rows[other[alike]])
    return np.where(matches < len(known), matches, -1)


def _candidates(queries: np.ndarray, known: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every pair of rows whose coarse hashes are within the radius, by multi-index hashing.

    Of three disjoint parts of two such hashes, one differs in at most a third of the radius. So
    it is enough to look each part up with that many bits flipped. The buckets are arrays, where
    FAISS's index of this kind has a hash map.
    """
    asked, held = (
        np.ascontiguousarray(a[:, COARSE]).view(np.uint64)[:, 0] for a in (queries, known)
    )
    for shift in range(0, 3 * _PART, _PART):
        asked_part, held_part = ((a >> shift).astype(np.int32) % 2**_PART for a in (asked, held))
        # Both in order of their parts, so that look-ups walk through memory.
        asked_rows, held_rows = np.argsort(asked_part), np.argsort(held_part)
        keys, asked_sorted, held_sorted = asked_part[asked_rows], asked[asked_rows], held[held_rows]
        sizes = np.bincount(held_part, minlength=2**_PART).astype(np.int32)
        starts = np.cumsum(sizes) - sizes
        for flips in _FLIPS:
            buckets = keys ^ flips
            hits = np.flatnonzero(sizes[buckets])
            for query, other in _spread(hits, starts[buckets[hits]], sizes[buckets[hits]]):
                near = np.bitwise_count(asked_sorted[query] ^ held_sorted[other]) <= COARSE_RADIUS
                if near.any():
                    yield asked_rows[query[near]], held_rows[other[near]]


def _spread(
    rows: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each row with each position in its bucket, a bounded number of pairs at a time."""
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _PAIRS)) + 1
    for row, start, size in zip(*(np.split(a, cuts) for a in (rows, starts, sizes)), strict=True):
        offsets = start - (np.cumsum(size) - size)
        yield np.repeat(row, size), np.repeat(offsets, size) + np.arange(size.sum())
