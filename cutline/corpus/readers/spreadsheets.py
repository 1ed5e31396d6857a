"""CSV-like text and XLSX sheets as rows of cells, with the header found among them."""

import io
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from cutline.core.errors import CutlineError, listing, suggest
from cutline.corpus.readers.columns import Role
from cutline.corpus.readers.files import MAX_TEXT_BYTES, File
from cutline.corpus.readers.quoting import Rows, split_lines

SEPARATORS = ",;\t|"
HEADER_ROWS = 50


@dataclass(frozen=True)
class Grid:
    """A table's header, and the rows below it."""

    header: list[str]
    rows: Rows
    separator: str | None = None


@dataclass(frozen=True)
class _Guess:
    """A way to read a file, and the row that looks most like its header when read so."""

    name: str
    rows: Callable[[], Rows]
    header: list[str]
    skip: int
    roles_found: int

    def grid(self, separator: str | None = None) -> Grid:
        return Grid(self.header, islice(self.rows(), self.skip, None), separator)


def read_delimited(file: File, roles: Sequence[Role], encoding: str | None) -> Grid:
    """Read CSV-like text, choosing the separator that gives the best header."""
    lines = file.lines(encoding).readlines()
    guesses = [_guess(mark, partial(split_lines, lines, mark), roles) for mark in SEPARATORS]
    best = max(guesses, key=lambda guess: (guess.roles_found, sum(map(bool, guess.header))))
    return best.grid(best.name)


def read_workbook(file: File, roles: Sequence[Role], sheet: str | None) -> Grid:
    """Read the named sheet, or else the only sheet that has the required columns."""
    import openpyxl  # slow to import, and seldom needed
    from openpyxl.cell.cell import ERROR_CODES
    from openpyxl.utils.escape import unescape

    def shown(cell: object) -> object:
        """Return a cell as Excel shows it: _x000D_ is a carriage return, and #N/A is empty."""
        return (None if cell in ERROR_CODES else unescape(cell)) if isinstance(cell, str) else cell

    try:
        with file.open() as stream:
            data = io.BytesIO(stream.read(MAX_TEXT_BYTES))
        if sum(member.file_size for member in zipfile.ZipFile(data).infolist()) > MAX_TEXT_BYTES:
            raise CutlineError(f"{file.path}: unpacks to over 4 GB; save it as CSV")
        book = openpyxl.load_workbook(data, read_only=True, data_only=True)
    except CutlineError:
        raise
    except Exception as error:  # openpyxl raises many kinds for a damaged file
        raise CutlineError(f"{file.path}: cannot be read as XLSX: {error}") from None

    def rows(name: str) -> Rows:
        page = book[name]
        page.reset_dimensions()
        try:
            for number, cells in enumerate(page.iter_rows(values_only=True), 1):
                if any(cell is not None and str(cell).strip() for cell in cells):
                    yield number, list(map(shown, cells))
        except Exception as error:
            raise CutlineError(f"{file.path}: sheet '{name}' is damaged: {error}") from None

    names = [page.title for page in book.worksheets]
    if sheet and sheet not in names:
        raise CutlineError(f"{file.path}: has no sheet '{sheet}'; {suggest(sheet, names)}")
    guesses = [_guess(name, partial(rows, name), roles) for name in ([sheet] if sheet else names)]
    whole = [g.name for g in guesses if g.roles_found == sum(role.required for role in roles)]
    if len(whole) > 1:
        raise CutlineError(f"{file.path}: could be read from {listing(whole)}; set sheet (--sheet)")
    return max(guesses, key=lambda guess: (guess.roles_found, len(guess.header))).grid()


def _guess(name: str, rows: Callable[[], Rows], roles: Sequence[Role]) -> _Guess:
    required = [role for role in roles if role.required]
    best, best_score = _Guess(name, rows, [], 0, 0), (0, 0, 0)
    for index, (_, cells) in enumerate(islice(rows(), HEADER_ROWS)):
        header = ["" if cell is None else str(cell).strip() for cell in cells]
        matched = sum(bool(role.candidates(header)) for role in required)
        plain = sum(role.is_plain_in(header) for role in required)
        filled = sum(map(bool, header))
        is_title = filled < len(required)
        # Once a row has every column, only plainer names can beat it.
        score = (0, 0, filled) if is_title else (matched, plain, filled * (matched < len(required)))
        if score > best_score:
            best, best_score = _Guess(name, rows, header, index + 1, matched), score
        if plain == len(required):
            break
    return best
