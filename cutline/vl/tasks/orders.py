"""Recover a whole order from pairwise scores, and measure its distance from the true one."""

from collections.abc import Sequence

import numpy as np

EXACT_UP_TO = 14


def likeliest_order(logits: np.ndarray) -> list[int]:
    """Return the order with the most correct pairs in expectation.

    `logits[a, b]` is the logit that a comes before b.
    """
    return best_order(np.tanh(logits / 2))


def best_order(before: np.ndarray) -> list[int]:
    """Return the order with the largest sum of `before[a, b]` over all a placed ahead of b.

    So a cycle is broken at its weakest links. The search is exact up to 14 items. Beyond that it
    starts from the row sums, and moves one item at a time for as long as that gains.
    """
    margins = (before - before.T).astype(np.float64)
    return _exact(margins) if len(margins) <= EXACT_UP_TO else _by_insertion(margins)


def _exact(margins: np.ndarray) -> list[int]:
    """Find the best order by dynamic programming over subsets.

    The best order of a subset ends in one of its items, after the best order of the rest.
    """
    count = len(margins)
    subsets, bits = np.arange(1 << count), 1 << np.arange(count)
    has = (subsets[:, None] & bits) > 0  # (2^N, N)
    gains = has @ margins  # from putting each item after the whole subset
    best, last = np.zeros(len(subsets)), np.zeros(len(subsets), int)
    for size in range(1, count + 1):
        sized = subsets[has.sum(1) == size]
        totals = np.where(has[sized], best[sized[:, None] ^ bits] + gains[sized], -np.inf)
        best[sized], last[sized] = totals.max(1), totals.argmax(1)
    order, left = list[int](), subsets[-1]
    while left:
        order.insert(0, int(last[left]))
        left ^= bits[order[0]]
    return order


def _by_insertion(margins: np.ndarray) -> list[int]:
    order, moved = np.argsort(-margins.sum(1), kind="stable").tolist(), True
    while moved:
        moved = False
        for item in list(order):
            place = order.index(item)
            del order[place]
            gains = np.concatenate([[0], margins[order, item].cumsum()])  # for each place
            if gains.max() > gains[place] + 1e-9:
                place, moved = int(gains.argmax()), True
            order.insert(place, item)
    return list(order)


def edit_distance(first: Sequence[int], second: Sequence[int]) -> int:
    """Count the fewest insertions, deletions and replacements that turn one into the other."""
    row = list(range(len(second) + 1))
    for done, item in enumerate(first, 1):
        above, row = row, [done]
        for place, other in enumerate(second):
            row.append(min(above[place] + (item != other), above[place + 1] + 1, row[-1] + 1))
    return row[-1]
