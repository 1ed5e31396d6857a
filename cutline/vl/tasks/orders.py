"""A whole order from the scores of pairs, and how far it is from the true one."""

from collections.abc import Sequence

import numpy as np

EXACT_UP_TO = 14


def likeliest_order(logits: np.ndarray) -> list[int]:
    """The order that can expect the most pairs right, given the logit that each row comes first."""
    return best_order(np.tanh(logits / 2))


def best_order(before: np.ndarray) -> list[int]:
    """The order with the largest sum of `before[a, b]` over all a that it puts ahead of b.

    So a cycle is broken at its weakest links. The search is exact up to 14 items. Beyond that it
    starts from the row sums, and moves one item at a time for as long as that gains.
    """
    margins = (before - before.T).astype(np.float64)
    return _exact(margins) if len(margins) <= EXACT_UP_TO else _by_insertion(margins)


def _exact(margins: np.ndarray) -> list[int]:
    """The best order of each subset ends in one of its items, after the best order of the rest."""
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
    """The fewest insertions, deletions and replacements that turn one into the other."""
    row = list(range(len(second) + 1))
    for done, item in enumerate(first, 1):
        above, row = row, [done]
        for place, other in enumerate(second):
            row.append(min(above[place] + (item != other), above[place + 1] + 1, row[-1] + 1))
    return row[-1]
