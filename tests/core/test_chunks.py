"""Threads that work ahead of their caller."""

import pytest

from cutline.core.chunks import mapped_ahead


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("ahead", [1, 5, 40])
def test_an_error_comes_in_order_and_wastes_only_the_work_ahead(threads, ahead):
    taken, results = [], []

    def square(number):
        if number == 20:
            raise KeyboardInterrupt
        return number**2

    items = (taken.append(number) or number for number in range(100))
    with pytest.raises(KeyboardInterrupt):
        for result in mapped_ahead(square, items, threads, ahead):
            results.append(result)
    assert results == [(number, number**2) for number in range(20)]
    assert taken == list(range(21 + ahead))
