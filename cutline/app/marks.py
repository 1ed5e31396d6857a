"""What people do in the app: classes, marks, selections and uploads, in one SQLite file.

Each change is one small transaction, so neither a kill nor a second tab loses another's.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cutline.core.errors import CutlineError
from cutline.core.folders import FORMAT_VERSION

NONE = "None of these"
KEPT_UPLOADS = 200
_TABLES = f"""
CREATE TABLE IF NOT EXISTS classes (name TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS marks (picture TEXT, label TEXT, fits INT, PRIMARY KEY (picture, label));
CREATE TABLE IF NOT EXISTS selections (name TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS selected (name TEXT, picture TEXT, PRIMARY KEY (name, picture));
CREATE TABLE IF NOT EXISTS uploads (id TEXT PRIMARY KEY, jpeg BLOB);
PRAGMA user_version = {FORMAT_VERSION};
"""


class Marks:
    """The file appears with the first change."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._database: sqlite3.Connection | None = None

    def classes(self) -> list[str]:
        return [name for (name,) in self._ask("SELECT name FROM classes ORDER BY rowid")]

    def add_class(self, name: str) -> None:
        """Letter case makes no second class. One that comes back has its marks again."""
        with self._changing() as database:
            query = "SELECT name FROM classes UNION SELECT label FROM marks"
            known = {each.casefold(): each for (each,) in database.execute(query)}
            if name.casefold() != NONE.casefold():
                name = known.get(name.casefold(), name)
                database.execute("INSERT OR IGNORE INTO classes VALUES (?)", [name])

    def remove_class(self, name: str) -> None:
        with self._changing() as database:
            database.execute("DELETE FROM classes WHERE name = ?", [name])

    def marks(self) -> list[tuple[str, str, bool]]:
        """Each picture, class, and whether it is of that class, for the classes that there are."""
        query = "SELECT * FROM marks WHERE label = ? OR label IN classes ORDER BY rowid"
        return [(picture, label, bool(fits)) for picture, label, fits in self._ask(query, NONE)]

    def mark(self, picture: str, label: str, fits: bool | None) -> None:
        """A picture is of one class at most. `None` takes the mark back."""
        with self._changing() as database:
            query = "DELETE FROM marks WHERE picture = ? AND (label = ? OR (fits AND ?))"
            database.execute(query, [picture, label, bool(fits)])
            if fits is not None:
                database.execute("INSERT INTO marks VALUES (?, ?, ?)", [picture, label, fits])

    def selections(self) -> dict[str, int]:
        query = """SELECT name, count(picture) FROM selections LEFT JOIN selected USING (name)
            GROUP BY name ORDER BY selections.rowid"""
        return dict(self._ask(query))

    def selection(self, name: str) -> list[str]:
        query = "SELECT picture FROM selected WHERE name = ? ORDER BY rowid"
        return [picture for (picture,) in self._ask(query, name)]

    def select(self, name: str, add: Sequence[str], remove: Sequence[str]) -> None:
        with self._changing() as database:
            database.execute("INSERT OR IGNORE INTO selections VALUES (?)", [name])
            database.executemany(
                "INSERT OR IGNORE INTO selected VALUES (?, ?)", ((name, p) for p in add)
            )
            query = "DELETE FROM selected WHERE name = ? AND picture = ?"
            database.executemany(query, ((name, picture) for picture in remove))

    def remove_selection(self, name: str) -> None:
        with self._changing() as database:
            for table in ("selections", "selected"):
                database.execute(f"DELETE FROM {table} WHERE name = ?", [name])

    def upload(self, name: str) -> bytes | None:
        found = self._ask("SELECT jpeg FROM uploads WHERE id = ?", name)
        return found[0][0] if found else None

    def add_upload(self, name: str, jpeg: bytes) -> None:
        with self._changing() as database:
            database.execute("INSERT OR REPLACE INTO uploads VALUES (?, ?)", [name, jpeg])
            newest = "SELECT rowid FROM uploads ORDER BY rowid DESC LIMIT ?"
            database.execute(f"DELETE FROM uploads WHERE rowid NOT IN ({newest})", [KEPT_UPLOADS])

    def relink(self, ids_now: Callable[[Sequence[str]], Mapping[str, str]]) -> None:
        """Follow the pictures whose ids have changed. Those that have gone keep their rows."""
        known = self._ask("SELECT picture FROM marks UNION SELECT picture FROM selected")
        now = ids_now([picture for (picture,) in known])
        if moved := [(new, old) for old, new in now.items() if new != old]:
            with self._changing() as database:
                for table in ("marks", "selected"):
                    query = f"UPDATE OR IGNORE {table} SET picture = ? WHERE picture = ?"
                    database.executemany(query, moved)

    def _ask(self, query: str, *values: object) -> list[Any]:
        if not self._path.exists():
            return []
        with self._opened() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._opened() as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if self._database is None:
                    database = sqlite3.connect(self._path, timeout=30, check_same_thread=False)
                    (version,) = database.execute("PRAGMA user_version").fetchone()
                    if version > FORMAT_VERSION:
                        raise CutlineError(
                            f"{self._path}: is from a later release; upgrade cutline"
                        )
                    database.executescript("" if version else _TABLES)
                    self._database = database
                yield self._database
        except sqlite3.DatabaseError as error:
            raise CutlineError(f"{self._path}: {error}; free some disk, or restore it") from None
