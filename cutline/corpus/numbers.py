"""Read numbers as people type them, with either decimal mark and with or without grouped digits."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from cutline.core.errors import CutlineError

_POWER = r"(?:[eE][-+]\d\d?)?"  # with a sign, as spreadsheets write it, since 2E5 may be a code
_NUMBERS = {  # the pattern of a number, for each decimal mark
    mark: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d*|0)(?:\{mark}\d+)?{_POWER}"
    )
    for mark, group in ((".", ","), (",", "."))
}


def typed_number(text: str, mark: str) -> float | None:
    """Parse a number with this decimal mark, or return None."""
    text = unicodedata.normalize("NFKC", text[:40]).replace("−", "-")
    if not _NUMBERS[mark].fullmatch(text):
        return None
    return float(re.sub(rf"[^-+eE\d\{mark}]", "", text).replace(mark, "."))


def decimal_mark(texts: Sequence[str], usual: str) -> str:
    """Return the mark under which more texts parse. Only 1,500 and its like leave it to `usual`."""
    marks = sorted(_NUMBERS, key=lambda mark: mark != usual)
    return max(marks, key=lambda mark: sum(typed_number(text, mark) is not None for text in texts))


def typed_positions(column: Iterable[str]) -> dict[str, float]:
    """Map those texts of a column that are positions in a sequence to numbers.

    A position is a number, a time such as 1:05, or an ISO date. A column is refused if its order
    depends on a decimal mark that it leaves open, as with 990 and 1,005.
    """
    texts = list(dict.fromkeys(column))
    by_point, by_comma = (
        {text: number for text in texts if (number := _position(text, mark)) is not None}
        for mark in (decimal_mark(texts, usual) for usual in ".,")
    )
    if sorted(by_point, key=by_point.__getitem__) != sorted(by_comma, key=by_comma.__getitem__):
        text = next(each for each in texts if by_point.get(each) != by_comma.get(each))
        raise CutlineError(
            f"in the position '{text:.40}', the mark may separate thousands or start decimals, "
            "which changes the order; write the positions without marks between thousands, and "
            "with more or fewer than three decimals"
        )
    return by_point


def _position(text: str, mark: str) -> float | None:
    if (number := typed_number(text, mark)) is not None:
        return number
    with suppress(ValueError):  # This also reads numbers such as 007 and .5.
        parts = reversed(text.replace(",", ".").split(":"))
        seconds = float(sum(float(part) * 60**power for power, part in enumerate(parts)))
        return seconds if math.isfinite(seconds) else None
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
