"""Dates in the names of files, and in the cells of tables."""

import re
from contextlib import suppress
from datetime import date, timedelta
from urllib.parse import unquote

_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTHS = {name: number for number, name in enumerate(_NAMES, 1)}
_ENDINGS = "uary|ruary|ch|il|e|y|ust|t|tember|ober|ember"
_YEAR = r"(?P<year>1[5-9]\d\d|20[0-4]\d)"
_NAME = rf"(?<![a-z])(?P<name>{'|'.join(_NAMES)})(?:{_ENDINGS})?(?![a-z])"
_FORMS = [
    re.compile(rf"(?i)(?<!\d){form}(?!\d)")
    for form in (
        rf"{_YEAR}(?P<mark>[-_.]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)",
        rf"(?:(?P<day>\d\d?)[-_. ]?)?{_NAME}[-_., ]*{_YEAR}",
        rf"{_NAME}[-_. ](?P<day>\d\d?)[-_., ]+{_YEAR}",
        rf"{_YEAR}[-_. ]?{_NAME}",
        rf"{_YEAR}[-_.](?P<month>\d\d)",
        _YEAR,
    )
]


_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})")


def typed_date(cell: str) -> str | None:
    """As `date_in`. Of 3/4/1944, which may be either of two days, it is only the year."""
    text = re.sub(r"[T ]\d+:.*", "", cell[:60])
    if re.fullmatch(r"[0-5]\d{4}(?:\.\d+)?", text):  # Excel's count of days
        return (date(1899, 12, 30) + timedelta(int(text[:5]))).isoformat()
    if found := _DAY_AND_MONTH.fullmatch(text):
        month, day = sorted(map(int, found.groups()[:2]))
        text = f"{found[3]}-{month:02}-{day:02}" if day > 12 or day == month else found[3]
    text = re.sub(r"(?<=\d{4})[-/.](\d)\b(?:[-/.](\d\d?))?", r"-0\1-\2", text)
    return date_in(re.sub(r"-(\d)$", r"-0\1", text.replace("/", "-").rstrip("-")) + ".")


def date_in(path: str, *, is_page: bool = False) -> str | None:
    """As far as it is told: 1944, 1944-06 or 1944-06-12.

    The numbers that end the name of a single page's image count pages, and are not read.
    """
    *folders, name = unquote(path.partition("?")[0]).rpartition(".")[0].split("/")
    names = [re.sub(r"\d+$", "", name) if is_page else name, *folders[-1:] * is_page]
    for found in filter(None, (form.search(each) for each in names for form in _FORMS)):
        parts = found.groupdict()
        month = _MONTHS.get((parts.get("name") or "").lower()) or int(parts.get("month") or 0)
        with suppress(ValueError):
            day = date(int(parts["year"]), month or 1, int(parts.get("day") or 1))
            return day.isoformat()[: 10 if parts.get("day") else 7 if month else 4]
    return None
