"""Positions in a sequence, as people type them."""

import random

import pytest

from cutline.core.errors import CutlineError
from cutline.corpus.numbers import typed_positions


@pytest.mark.parametrize(
    ("column", "numbers"),
    [
        (["990", "1 005", "007", ".5"], [990, 1005, 7, 0.5]),
        (["0,5", "1,250", "2"], [0.5, 1.25, 2]),
        (["0.500", "1.250", "2"], [0.5, 1.25, 2]),
        (["999.5", "1,005"], [999.5, 1005]),
        (["59", "1:05", "1:00:00,5"], [59, 65, 3600.5]),
        (["1970-01-02", "n/a", "nan", "inf", ""], [86_400]),
    ],
)
def test_a_column_is_read_as_a_whole(column, numbers):
    assert list(typed_positions(column).values()) == numbers


@pytest.mark.parametrize("thousand", ["1,005", "1.005"])
def test_an_order_that_depends_on_the_decimal_mark_is_refused(thousand):
    with pytest.raises(CutlineError, match=f"'{thousand}', the mark may separate thousands"):
        typed_positions(["990", thousand])


@pytest.mark.parametrize("seed", range(50))
def test_any_spelling_keeps_the_order_or_is_refused(seed):
    rng = random.Random(seed)
    group, mark = rng.choice([("", "."), ("", ","), (",", "."), (".", ","), (" ", ",")])
    numbers, decimals = sorted(rng.sample(range(3000), 4)), rng.choice([0, 1, 3])
    spelling = str.maketrans({",": group, ".": mark})
    column = [f"{number:,.{decimals}f}".translate(spelling) for number in numbers]
    try:
        read = typed_positions(column)
    except CutlineError:
        assert group in (",", ".") and not decimals
    else:
        assert [read[text] for text in column] == sorted(set(read.values()))
