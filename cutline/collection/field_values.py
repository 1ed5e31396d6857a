"""The metadata fields of a collection's pictures: their types, and filters on their values.

A field is a number or a date if nearly all of its values are. Each such value is stored with its
*bounds*, an interval (low, high): (n, n) for a number, and the first and last day for a date. A
filter matches the values whose bounds overlap its own, so 1944 matches any part of 1944.

The tables are:
- `fields`: one record per field. `is_current` is 0 until its type has been inferred again.
- `field_values`: each distinct value of a field, with its case-folded text and its bounds.
- `has_value`: which picture, by its row in the store, has which value.
"""

import json
import math
import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from cutline.core.errors import CutlineError, suggest
from cutline.corpus.dates import PARTLY, certain_date, typed_date
from cutline.corpus.fields import Fields, field_key
from cutline.corpus.numbers import decimal_mark, typed_number

TABLES = """
CREATE TABLE fields (
    key TEXT PRIMARY KEY, name TEXT, type TEXT, pictures INT, is_current INT, decimal_mark TEXT
);
CREATE TABLE field_values (
    value INTEGER PRIMARY KEY, field TEXT, text TEXT, folded TEXT, low, high, UNIQUE (field, text)
);
CREATE INDEX by_folded ON field_values (field, folded);
CREATE INDEX by_range ON field_values (field, high, low) WHERE high IS NOT NULL;
CREATE TABLE has_value (value INT, row INT, PRIMARY KEY (value, row)) WITHOUT ROWID;
CREATE INDEX by_row ON has_value (row);
"""
RANGE = ".."
_MAX_UNPARSED = 0.1  # the share of a number or date field's values that may not parse, like "n/k"
_LIKE_A_RANGE = re.compile(r"[-\d.,]*\d\.\.[-\d.,]*|\.\.[-\d.,]*\d")
_DATE_NAME = re.compile(r"date|datum|fecha|taken")

Type = Literal["text", "number", "date"]
Bounds = tuple[float, float]
Value = str | float | tuple[str | float | None, str | float | None]
Where = Mapping[str, Value | list[Value]]


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    pictures: int  # how many pictures have this field
    decimal_mark: str = "."  # of its numbers, and so of those in a filter on it


def fields_of(row: Mapping[str, Any]) -> Fields:
    """Return a stored picture's fields. A value that a user accepted replaces its source's."""
    fields: Fields = json.loads(row["fields"] or "{}")
    if not row["accepted"]:
        return fields
    accepted = {field_key(name): (name, text) for name, text in json.loads(row["accepted"]).items()}
    by_key = {field_key(name): (name, value) for name, value in fields.items()}
    return dict((by_key | accepted).values())


def values_in(row: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each (field name, value) of a stored picture. A field like Keywords has several."""
    for name, value in fields_of(row).items():
        yield from ((name, text) for text in ([value] if isinstance(value, str) else value))


def add(database: sqlite3.Connection, rows: Iterable[Mapping[str, Any]]) -> None:
    """Index the field values of these pictures. Call `settle_types` afterwards."""
    owners: dict[tuple[str, str], list[int]] = {}
    for row in rows:
        for name_and_text in values_in(row):
            owners.setdefault(name_and_text, []).append(row["row"])
    for name in dict.fromkeys(name for name, _ in owners):
        query = """INSERT INTO fields VALUES (?, ?, 'text', 0, 0, '.')
            ON CONFLICT (key) DO UPDATE SET is_current = 0"""
        database.execute(query, [field_key(name), name])
    for (name, text), numbers in owners.items():
        key = field_key(name), text
        query = "INSERT OR IGNORE INTO field_values (field, text, folded) VALUES (?, ?, ?)"
        database.execute(query, [*key, _folded(text)])
        query = "SELECT value FROM field_values WHERE field = ? AND text = ?"
        (value,) = database.execute(query, key).fetchone()
        pairs = ((value, number) for number in numbers)
        database.executemany("INSERT OR IGNORE INTO has_value VALUES (?, ?)", pairs)


def remove(database: sqlite3.Connection, row: int) -> None:
    """Remove a picture from the index of field values. Call `settle_types` afterwards."""
    row_fields = "SELECT field FROM has_value JOIN field_values USING (value) WHERE row = ?"
    database.execute(f"UPDATE fields SET is_current = 0 WHERE key IN ({row_fields})", [row])
    database.execute("DELETE FROM has_value WHERE row = ?", [row])


def settle_types(database: sqlite3.Connection) -> None:
    """Infer the type of each field whose values changed, and store those values' bounds.

    Values and fields that no picture has any more are deleted.
    """
    changed = database.execute("SELECT key FROM fields WHERE NOT is_current").fetchall()
    mark = _usual_decimal_mark(database) if changed else "."
    for (key,) in changed:
        query = """SELECT value, text, count(row) FROM field_values
            LEFT JOIN has_value USING (value) WHERE field = ? GROUP BY value"""
        counted = database.execute(query, [key]).fetchall()
        unused = ([value] for value, _, count in counted if not count)
        database.executemany("DELETE FROM field_values WHERE value = ?", unused)
        counted = [each for each in counted if each[2]]  # those still in use
        texts = [text for _, text, _ in counted]
        kind, bounds = infer_type(key, texts, [n for *_, n in counted], mark)
        database.executemany(
            "UPDATE field_values SET low = ?, high = ? WHERE value = ?",
            ((*(each or (None, None)), row[0]) for each, row in zip(bounds, counted, strict=True)),
        )
        query = """SELECT count(DISTINCT row) FROM field_values JOIN has_value USING (value)
            WHERE field = ?"""
        (pictures,) = database.execute(query, [key]).fetchone()
        query = "UPDATE fields SET type = ?, pictures = ?, decimal_mark = ?, is_current = 1"
        values = [kind, pictures, decimal_mark(texts, mark), key]
        database.execute(f"{query} WHERE key = ?", values)
    database.execute("DELETE FROM fields WHERE NOT pictures")


def _usual_decimal_mark(database: sqlite3.Connection) -> str:
    """Return the decimal mark under which more values parse, in a sample of all fields."""
    query = """SELECT text FROM field_values
        WHERE text GLOB '*[0-9][.,][0-9]*' AND length(text) < 20 LIMIT 10000"""
    return decimal_mark([text for (text,) in database.execute(query)], ".")


def infer_type(
    key: str, texts: Sequence[str], counts: Sequence[int], usual_mark: str = "."
) -> tuple[Type, list[Bounds | None]]:
    """Infer whether a field holds numbers, dates or text, and parse its values.

    Args:
        key: The field's normalised name. If it suggests a date, dates are tried before numbers.
        texts: The field's distinct values.
        counts: How many pictures have each value.
        usual_mark: The decimal mark to prefer when both parse equally many values.

    Returns:
        The type, and the bounds of each of `texts`. They are None for a value that does not parse
        as that type, and for every value of a text field.
    """
    mark = decimal_mark(texts, usual_mark)
    numbers = [_number(text, mark) for text in texts]
    kinds: list[Type] = ["date", "number"] if _DATE_NAME.search(key) else ["number", "date"]
    for kind in kinds:
        # Dates come first only if the field's name suggests one. They are then parsed leniently.
        bounds = numbers if kind == "number" else [_date(text, kinds[0] == kind) for text in texts]
        unparsed = sum(count for count, each in zip(counts, bounds, strict=True) if each is None)
        if unparsed <= _MAX_UNPARSED * sum(counts):
            return kind, bounds
    return "text", [None] * len(texts)


def days(date: str | None) -> tuple[int, int]:
    """Return a date's first and last day as YYYYMMDD numbers, or (0, 0) if there is no date.

    For example, 1944-06 gives (19440601, 19440631). Every month is taken to end on the 31st, which
    is harmless in comparisons.
    """
    digits = (date or "")[:10].replace("-", "")
    if len(digits) not in (4, 6, 8) or not digits.isdecimal():
        return 0, 0
    return int(digits + "0101"[len(digits) - 4 :]), int(digits + "1231"[len(digits) - 4 :])


def parse_where(conditions: Iterable[str]) -> dict[str, list[Value]]:
    """Parse conditions such as Origin=Russia or In service=1980..1990."""
    where: dict[str, list[Value]] = {}
    for condition in conditions:
        name, equals, value = condition.partition("=")
        if not equals:
            raise CutlineError(f"write the condition '{condition:.60}' as FIELD=VALUE")
        where.setdefault(name.strip(), []).append(value.strip())
    return where


def field_called(fields: Sequence[Field], name: str) -> Field:
    """Return the field with this name, in any letter case and with any punctuation."""
    known = {field_key(field.name): field for field in fields}
    if (key := field_key(name)) not in known:
        hint = suggest(name, [field.name for field in fields]) if fields else "these have no fields"
        raise CutlineError(f"no picture has a field '{name:.100}'; {hint}")
    return known[key]


def selection(fields: Sequence[Field], name: str, value: Value) -> tuple[str, list[object]]:
    """Build the SQL query, and its parameters, for the rows whose field matches a filter."""
    field, key = field_called(fields, name), field_key(name)
    query = "SELECT row FROM field_values JOIN has_value USING (value) WHERE field = ? AND "
    if field.type == "text" and (isinstance(value, tuple) or _LIKE_A_RANGE.fullmatch(str(value))):
        raise CutlineError(
            f"the field '{field.name}' holds text, which has no ranges; "
            "over a tenth of its values are neither numbers nor dates"
        )
    ends = value if isinstance(value, tuple) else _ends_of(value)
    # A value with no digit, such as "n/k", is matched as text even in a number or date field.
    if field.type == "text" or (len(ends) == 1 and not re.search(r"\d", str(value))):
        return query + "folded = ?", [key, _folded(str(value))]
    low = _typed_end(field, ends[0])[0] if ends[0] not in ("", None) else -math.inf
    high = _typed_end(field, ends[-1])[1] if ends[-1] not in ("", None) else math.inf
    return query + "high >= ? AND low <= ?", [key, low, high]


def selection_by_part(name: str, part: str) -> tuple[str, list[object]]:
    """Build the SQL query, and its parameters, for the rows whose field has these whole words."""
    query = """SELECT row FROM field_values JOIN has_value USING (value)
        WHERE field = ? AND instr(' ' || folded || ' ', ?)"""
    return query, [field_key(name), f" {_folded(part)} "]


def _ends_of(value: str | float) -> Sequence[str | float]:
    return value.split(RANGE, 1) if isinstance(value, str) else [value]


def _typed_end(field: Field, end: object) -> Bounds:
    """Parse one end of a range that the user typed, as the field's type."""
    text = str(end).strip()
    if field.type == "date":
        return days(certain_date(text))
    if isinstance(end, int | float):
        return end, end
    if not (bounds := _number(text, decimal_mark([text], field.decimal_mark))):
        raise CutlineError(
            f"the field '{field.name}' holds numbers, and '{text:.40}' is none; "
            f"give one, or a range such as 10{RANGE}20"
        )
    return bounds


def _number(text: str, mark: str) -> Bounds | None:
    """Parse a number with this decimal mark into bounds (n, n), or return None."""
    number = typed_number(text, mark)
    return None if number is None else (number, number)


def _date(text: str, is_expected: bool) -> Bounds | None:
    """Read a text as a range of days, or return None if it is no date.

    A text that merely contains a year counts only if a date `is_expected` from the field's name.
    """
    if len(text) > 40 or not re.search(r"\d\d", text):
        return None
    read = typed_date(text)
    # Unless a date is expected, reject bare digits other than a year, a doubtful reading of a
    # single number, and a text of which only part is a date.
    is_vague = not is_expected and (text.isdecimal() and len(text) != 4)
    is_vague |= not is_expected and read.doubt != "" and len(re.findall(r"\d+", text)) < 2
    is_vague |= not is_expected and read.doubt == PARTLY
    return days(read.date) if read.date and not is_vague else None


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
