"""Lines of delimited text as rows of cells, however they were quoted."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from cutline.pictures.decode import SUFFIXES

MAX_CELL = 1 << 20
csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))

Rows = Iterator[tuple[int, list[object]]]  # row number, cells


def split_lines(lines: Sequence[str], separator: str) -> Rows:
    """Yield the non-blank rows. If a line's quoting is broken, its quotes are plain text."""
    lines, start = _with_doubled_quotes(lines, separator), 0
    while start < len(lines):
        rest = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, strict=True)
        try:
            cells: list[object] = list(next(reader))
            used = reader.line_num
        except csv.Error:
            used = 0
        if not used or (used > 1 and _are_rows(lines[start : start + used], cells, separator)):
            cells, used = list(lines[start].rstrip("\n").split(separator)), 1
        if used == 1 and f'{separator} "' in lines[start]:  # typed as: a.jpg, "one, two"
            cells = _spaced(lines[start], separator) or cells
        if any(str(cell).strip() for cell in cells):
            yield start + 1, cells
        start += used


def _with_doubled_quotes(lines: Sequence[str], separator: str) -> Sequence[str]:
    """Convert backslash-escaped quotes, as MySQL and Spark write them, to CSV's doubled ones.

    A file uses one convention throughout.
    """
    if not any('\\"' in line for line in lines):
        return lines
    edge = re.escape(separator)
    cell = re.compile(rf'(?ms)(?:^|(?<={edge}))"((?:[^"\\]|\\.)*+)"(?={edge}|$)')

    def doubled(match: re.Match[str]) -> str:
        return '"' + re.sub(r'\\(["\\])', lambda m: m[1] * (1 + (m[1] == '"')), match[1]) + '"'

    changed = re.findall(r"[^\n]*\n|[^\n]+", cell.sub(doubled, "".join(lines)))
    return changed if _faults(changed, separator) < _faults(lines, separator) else lines


def _faults(lines: Sequence[str], separator: str) -> int:
    """Count the lines that lie outside rows of the most common width."""
    reader, widths, done = csv.reader(lines, delimiter=separator, strict=True), Counter[int](), 0
    while done < len(lines):
        try:
            width = len(cells := next(reader))
            # An escaped quote that was taken for the end leaves its backslash there.
            widths[width] += (reader.line_num - done) * (not any('\\"' in c for c in cells))
        except csv.Error:
            pass
        done = reader.line_num
    return len(lines) - max(widths.values(), default=0)


def _are_rows(lines: Sequence[str], cells: Sequence[object], separator: str) -> bool:
    """Whether two stray quotes have paired up, and the lines between them are rows of their own.

    They are if they have a file name or an id where the first has one.
    """
    first, *later = (line.rstrip("\n").split(separator) for line in lines if line.strip())
    at = next(place for place, cell in enumerate(cells) if "\n" in str(cell))
    keys = [place for place in range(at) if _kind(str(cells[place]))]
    if not keys:  # then those after the caption, which the last line has in any case
        keys = [p - len(cells) for p in range(at + 1, len(cells)) if _kind(str(cells[p]))]
        if len(later) < 2:
            return False

    def is_row(row: list[str]) -> bool:
        if len(row) < max(2, len(cells)):
            return False
        is_prose = row[1].startswith(" ") and not first[1].startswith(" ")  # 1944, Normandy
        kinds = {(_kind(row[key]), _kind(str(cells[key]))) for key in keys}
        return ("file", "file") in kinds or (("id", "id") in kinds and not is_prose)

    return len(first) >= len(cells) and is_row(first) and any(map(is_row, later))


def _kind(cell: str) -> str | None:
    name = cell.strip(' "').lower()
    if name.endswith(tuple(SUFFIXES)):
        return "file"
    return "id" if re.fullmatch(r"\S*\d\S*", name) else None


def _spaced(line: str, separator: str) -> list[object]:
    try:
        typed = csv.reader(
            [line.rstrip(" \n")], delimiter=separator, strict=True, skipinitialspace=True
        )
        return list(next(typed))
    except csv.Error:
        return []
