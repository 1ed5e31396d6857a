import pytest

from cutline.corpus.dates import typed_date


@pytest.mark.parametrize(
    ("expected", "cells"),
    [
        (
            "1944-06-15",
            ["15/06/1944", "6/15/1944", "15.6.1944", "1944/6/15", "16238", "15 June 1944"],
        ),
        ("1944-06-05", ["1944-06-05 00:00:00", "1944-6-5", "1944.06.05", "June 5, 1944"]),
        ("1944-06", ["1944-06", "1944/6", "Jun 1944"]),
        ("1944", ["1944", "3/4/1944", "about 1944"]),
        (None, ["unknown", "3/4/44"]),
    ],
)
def test_a_date_is_read_as_far_as_it_is_clear(expected, cells):
    assert list(map(typed_date, cells)) == [expected] * len(cells)
