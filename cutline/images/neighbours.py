"""Find near-duplicates among fingerprints, without comparing all pairs."""

from collections.abc import Iterator

import numpy as np

from cutline.images.fingerprint import COARSE, COARSE_RADIUS, are_alike

_QUERIES = 256  # at once, which bounds the memory that a large cluster takes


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
    it is enough to look each part up with that many bits flipped.
    """
    import faiss  # it brings its own OpenMP, so it is loaded only where it is used

    index = faiss.IndexBinaryMultiHash(64, 3, 21)
    index.nflip = COARSE_RADIUS // 3
    index.add(np.ascontiguousarray(known[:, COARSE]))
    for start in range(0, len(queries), _QUERIES):
        batch = np.ascontiguousarray(queries[start : start + _QUERIES, COARSE])
        limits, _, found = index.range_search(batch, COARSE_RADIUS + 1)
        counts = (limits[1:] - limits[:-1]).astype(np.int64)
        yield start + np.repeat(np.arange(len(batch)), counts), found
