"""An issue's date from its file's name, since a scan's own date is only the day of scanning."""

import re
from contextlib import suppress
from datetime import date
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
