"""Find near-duplicates among fingerprints, without comparing all pairs.

FAISS has a multi-index hash too. It is not used, because `cutline.ingest` runs in its caller's
process, and on macOS FAISS and torch crash when both are loaded (pytorch/pytorch#149201).
"""

from collections.abc import Iterator

import numpy as np

from cutline.pictures.fingerprint import HASH_RADIUS, are_alike, hashes

Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, their views, and the other's rows

_PART = 21  # bits
_FLIPS = [0, *(1 << bit for bit in range(_PART))]
_PICTURES, _PAIRS, _CHECKS = 2048, 1 << 18, 2048  # at once, which bounds the memory


def duplicate_groups(prints: np.ndarray) -> np.ndarray:
    """Return each row's group number. Two pictures that both resemble a third share its group."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    distinct, rows = _distinct(prints)[::2]
    groups, sets = np.arange(len(distinct)), DisjointSet()
    # Plain copies are joined first. Crops are then sought only among the first of each group,
    # so that a thousand copies of a logo are not tried against each other in every view.
    for every_view in (False, True):
        leaders = np.unique(groups, return_index=True)[1]
        for first, views, second in _candidates(distinct, distinct[leaders], every_view):
            apart = groups[first] != groups[second := leaders[second]]
            first, second = first[apart], second[apart]
            alike = are_alike(distinct[first], views[apart], distinct[second])
            for a, b in zip(first[alike].tolist(), second[alike].tolist(), strict=True):
                sets.add(a)
                sets.add(b)
                sets.merge(a, b)
                groups[a] = groups[b] = sets[a]  # only a shortcut until the pass ends
        for member in sets:
            groups[member] = sets[member]
    return np.asarray(groups[rows])


def first_matches(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return, for each query, the first row of `known` that is its near-duplicate, or -1."""
    (asked, _, places), (held, rows, _) = _distinct(queries), _distinct(known)
    matches = np.full(len(asked), len(known))
    for query, views, other in _candidates(asked, held, True):
        alike = are_alike(asked[query], views, held[other])
        np.minimum.at(matches, query[alike], rows[other[alike]])
    for other, views, query in _candidates(held, asked, True):
        alike = are_alike(held[other], views, asked[query])
        np.minimum.at(matches, query[alike], rows[other[alike]])
    return np.where(matches < len(known), matches, -1)[places]


def _distinct(prints: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sorted unique rows, their first indices, and the inverse indices."""
    whole = np.ascontiguousarray(prints).view(f"V{prints.shape[1]}")[:, 0]
    _, firsts, places = np.unique(whole, return_index=True, return_inverse=True)
    return prints[firsts], firsts, places


def _candidates(queries: np.ndarray, known: np.ndarray, every_view: bool) -> Iterator[Candidates]:
    """Yield each view of a query whose hash is within `HASH_RADIUS` of a known picture's.

    This is multi-index hashing. Of three disjoint parts of two such hashes, one differs in a bit
    at most, so it is enough to look each part up as it is, and with each bit flipped.
    """
    if not len(known):
        return
    pieces = np.split(known, range(_PICTURES, len(known), _PICTURES))
    held = np.concatenate([hashes(piece, every_view=False)[:, 0] for piece in pieces])
    tables = [_HashTable(held, shift) for shift in range(1, 64, _PART)]
    for start in range(0, len(queries), _PICTURES):
        asked = hashes(queries[start : start + _PICTURES], every_view=every_view)
        for table in tables:
            for view, other in table.near(asked.ravel()):
                for at in range(0, len(view), _CHECKS):
                    rows, views = np.divmod(view[at : at + _CHECKS], asked.shape[1])
                    yield start + rows, views, other[at : at + _CHECKS]


class _HashTable:
    """An index of hashes, bucketed by one part of their bits."""

    def __init__(self, held: np.ndarray, shift: int) -> None:
        self._shift = shift
        self._rows = np.argsort(parts := self._parts(held))
        self._hashes = held[self._rows]
        self._sizes = np.bincount(parts, minlength=2**_PART).astype(np.int32)
        self._starts = np.cumsum(self._sizes) - self._sizes

    def _parts(self, whole: np.ndarray) -> np.ndarray:
        return ((whole >> self._shift) % 2**_PART).astype(np.intp)

    def near(self, asked: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        order = np.argsort(parts := self._parts(asked))  # so that look-ups walk through memory
        keys, asked = parts[order], asked[order]
        for flip in _FLIPS:
            hits = np.flatnonzero(self._sizes[buckets := keys ^ flip] > 0)
            buckets = buckets[hits]
            for query, other in _expand_buckets(hits, self._starts[buckets], self._sizes[buckets]):
                near = np.bitwise_count(asked[query] ^ self._hashes[other]) <= HASH_RADIUS
                yield order[query[near]], self._rows[other[near]]


def _expand_buckets(
    rows: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pair each row with each position in its bucket, a bounded number of pairs at a time."""
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _PAIRS)) + 1
    for row, start, size in zip(*(np.split(a, cuts) for a in (rows, starts, sizes)), strict=True):
        offsets = start - (np.cumsum(size) - size)
        yield np.repeat(row, size), np.repeat(offsets, size) + np.arange(size.sum())
