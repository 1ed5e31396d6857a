"""What is known of each picture besides its looks: its caption, its origin, and a word index.

It is built from the sources, kept in the user's cache, and the same for every model.
"""

import json
import shutil
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from cutline.core.cache import cache_folder, short_hash
from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError
from cutline.core.folders import atomic_folder
from cutline.core.parquet import RowWriter, read_table, schema
from cutline.corpus.listing import original_path
from cutline.corpus.readers.files import printable
from cutline.search import words
from cutline.search.indexing import places_of, source_key
from cutline.search.sources import CorpusSource, Row, open_source

if TYPE_CHECKING:
    from cutline.corpus.corrections import Correction

_LAYOUT, _BUILT = "2", "built"
_TEXTS = "name stamp path caption credit title date document page_url image_url duplicates".split()
_TABLES = f"""
PRAGMA journal_mode = OFF;
CREATE TABLE pictures (row INTEGER PRIMARY KEY, id, former_id, source, place, {", ".join(_TEXTS)});
CREATE VIRTUAL TABLE words USING fts5({words.COLUMNS}, content='', columnsize=0);
"""
_INDEXES = """
CREATE INDEX by_id ON pictures (id);
CREATE INDEX by_former_id ON pictures (former_id) WHERE former_id IS NOT NULL;
CREATE INDEX by_group ON pictures (source, duplicates) WHERE duplicates IS NOT NULL;
INSERT INTO words (words) VALUES ('optimize');
"""
# What filters need of every row at once.
_COLUMNS = schema(document=pa.string(), first=pa.int32(), last=pa.int32(), captioned=pa.bool_())
_KEYS = schema(source=pa.int32(), name=pa.string(), stamp=pa.string())


def workspace_of(corpus: Path) -> Path | None:
    *_, root, data, section = [Path(), Path(), Path(), *reversed(corpus.resolve().parents)]
    is_inside = (data.name, section.name) == ("data", "corpora")
    return root if is_inside and (root / "params.yaml").is_file() else None


def days(date: str | None) -> tuple[int, int]:
    """The first and the last day of 1944, 1944-06 or 1944-06-12, as numbers such as 19440601."""
    digits = (date or "")[:10].replace("-", "")
    if len(digits) not in (4, 6, 8) or not digits.isdecimal():
        return 0, 0
    return int(digits + "0101"[len(digits) - 4 :]), int(digits + "1231"[len(digits) - 4 :])


class Catalogue:
    """Its rows count from 0, through the sources in turn."""

    def __init__(self, paths: Sequence[Path], *, wait_for_captions: bool = True) -> None:
        """A folder's captions may lie inside its pictures, and so be slow to read at first."""
        distinct = sorted({source_key(path): path for path in paths}.items())
        self.sources = [open_source(path) for _, path in distinct]
        self.stamp = short_hash(_LAYOUT, *(f"{source_key(s.path)} {s.stamp}" for s in self.sources))
        names = [source.path.resolve().name for source in self.sources]
        self._labels = names if len(set(names)) == len(names) else [key for key, _ in distinct]
        folder = cache_folder("catalogues", *places_of(paths))
        are_corpora = all(isinstance(source, CorpusSource) for source in self.sources)
        self.is_whole = wait_for_captions or are_corpora or (folder / self.stamp).exists()
        folder.parent.mkdir(parents=True, exist_ok=True)
        if not self.is_whole:
            self._scratch = TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True)
            folder = Path(self._scratch.name, "bare")
        # Each state has a folder of its own, as Windows cannot move one whose database is open.
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if not (folder / self.stamp / _BUILT).exists():
                with atomic_folder(folder / self.stamp) as partial:
                    self._build(partial)
                for earlier in set(folder.iterdir()) - {folder / self.stamp}:
                    with suppress(OSError):  # it is still open, and goes next time
                        shutil.rmtree(earlier) if earlier.is_dir() else earlier.unlink()
            self._open(folder / self.stamp)
        self.corrections: dict[int, Correction] = {}
        self.read_corrections()

    def __len__(self) -> int:
        return len(self.first_days)

    def id_of(self, source: int, name: str) -> str:
        """The same wherever the source lies, and whichever model looks at it."""
        return short_hash(self._labels[source], name)

    def rows_of(self, ids: Sequence[str]) -> list[int | None]:
        """An id from before a corpus gained a second source still finds its picture."""
        found: dict[str, int] = {}
        for column in ("former_id", "id"):
            among = f"{column} IN (SELECT value FROM json_each(?)) AND {column} IS NOT NULL"
            query = (
                f"SELECT {column}, row FROM pictures WHERE {among} GROUP BY 1 HAVING count() = 1"
            )
            found.update(self._ask(query, json.dumps(list(ids))))
        return list(map(found.get, ids))

    def ids_now(self, ids: Sequence[str]) -> dict[str, str]:
        """For those that are still there."""
        rows = {
            old: row for old, row in zip(ids, self.rows_of(ids), strict=True) if row is not None
        }
        return dict(
            zip(rows, (each["id"] for each in self.about(list(rows.values()))), strict=True)
        )

    def keys(self, rows: np.ndarray) -> list[tuple[str, str]]:
        """The source and the name by which an index knows each."""
        table, sources = (
            read_table(self._keys, _KEYS).take(rows),
            [source_key(s.path) for s in self.sources],
        )
        return [(sources[row["source"]], row["name"]) for row in table.to_pylist()]

    def about(self, rows: Sequence[int] | np.ndarray) -> list[Row]:
        """Each row's columns, with its caption as it has been corrected."""
        numbers = list(map(int, rows))
        query = "SELECT * FROM pictures WHERE row IN (SELECT value FROM json_each(?))"
        found = {each["row"]: dict(each) for each in self._ask(query, json.dumps(numbers))}
        for row, each in found.items():
            source = self.sources[each["source"]].path
            each["within"] = each["path"] or each["name"] or printable(source.name)
            each["path"] = each["path"] or original_path(source, each["name"])
            own = self.corrections.get(row)
            each.update(left_out=bool(own and own.left_out), corrected=bool(own and own.captions))
            if own and own.captions:
                each["caption"] = "\n".join(own.captions)
        return [found[row] for row in numbers]

    def read(self, about: Row) -> bytes:
        """A picture's file, or the copy that its corpus holds."""
        return self.sources[about["source"]].read(about["place"], about["name"])

    def matching(self, match: str) -> np.ndarray:
        """Whether each row's caption and credit answer a query of FTS5."""
        found = np.zeros(len(self), bool)
        for table in ("words", "corrected"):
            query = f"SELECT group_concat(rowid) FROM {table} WHERE {table} MATCH ?"
            found[np.fromstring(self._ask(query, match)[0][0] or "", np.int64, sep=",")] = True
            if table == "words":
                found[[row for row, own in self.corrections.items() if own.captions]] = False
        return found

    def duplicate_groups(self) -> list[list[int]]:
        query = """SELECT json_group_array(row) FROM pictures WHERE duplicates IS NOT NULL
            GROUP BY source, duplicates ORDER BY count() DESC, min(row)"""
        return [json.loads(rows) for (rows,) in self._ask(query)]

    def rows_in(self, pictures: pa.Table) -> np.ndarray:
        """The row of each picture of an index, or -1 if it has gone or changed."""
        keys = read_table(self._keys, _KEYS)
        sources = pa.array([source_key(source.path) for source in self.sources])
        numbers = pc.index_in(pictures["source"], sources)
        theirs = pa.table([numbers, pictures["name"], pictures["stamp"]], names=_KEYS.names)
        if theirs.equals(keys.cast(theirs.schema)):
            return np.arange(len(keys))
        joined = (
            pc.binary_join_element_wise(t["source"].cast(pa.string()), t["name"], t["stamp"], "\0")
            for t in (theirs, keys)
        )
        return np.asarray(pc.index_in(next(joined), next(joined).combine_chunks()).fill_null(-1))

    def read_corrections(self) -> None:
        """From the workspaces that its corpora lie in. They count at once."""
        found: dict[int, Correction] = {}
        for number, root in self.workspaces.items():
            from cutline.corpus.corrections import read_corrections  # pydantic is slow to import

            own = read_corrections(root, self.sources[number].path.resolve().name)
            rows = self.rows_of([self.id_of(number, name) for name in own])
            found |= {r: each for r, each in zip(rows, own.values(), strict=True) if r is not None}
        self.corrections = found
        rewritten = [each for each in self.about(list(found)) if each["corrected"]]
        captioned = self._captioned.copy()
        captioned[[each["row"] for each in rewritten]] = True
        self.captioned = captioned
        with self._lock, self._database:
            self._database.execute("DELETE FROM corrected")
            _add_words(self._database, "corrected", rewritten)

    @cached_property
    def workspaces(self) -> dict[int, Path]:
        """By the number of each source that lies in one."""
        roots = (workspace_of(source.path) for source in self.sources)
        return {number: root for number, root in enumerate(roots) if root}

    def _open(self, folder: Path) -> None:
        self._lock = threading.Lock()
        try:
            address = f"{(folder / 'pictures.sqlite').absolute().as_uri()}?immutable=1"
            self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
            self._database.row_factory = sqlite3.Row
            self._database.execute(
                f"CREATE VIRTUAL TABLE temp.corrected USING fts5({words.COLUMNS})"
            )
            self._ask("SELECT max(row) FROM pictures")
            self._keys = pa.BufferReader((folder / "rows.parquet").read_bytes())
            columns = read_table(self._keys, _COLUMNS)
        except (sqlite3.Error, OSError, CutlineError):
            with suppress(OSError):
                (folder / _BUILT).unlink()
            raise CutlineError(f"{folder}: was damaged; the same command makes it anew") from None
        documents = columns["document"].combine_chunks().dictionary_encode()
        self.document_names: list[str] = documents.dictionary.to_pylist()
        self.documents = documents.indices.to_numpy()
        self.first_days, self.last_days, self._captioned = (
            columns[name].to_numpy() for name in ("first", "last", "captioned")
        )

    def _build(self, folder: Path) -> None:
        names = ["row", "id", "former_id", "source", "place", *_TEXTS]
        insert = f"INSERT INTO pictures VALUES ({', '.join('?' * len(names))})"
        with (
            closing(sqlite3.connect(folder / "pictures.sqlite")) as database,
            closing(RowWriter(folder / "rows.parquet", pa.schema([*_COLUMNS, *_KEYS]))) as table,
        ):
            database.executescript(_TABLES)
            for chunk in in_chunks(self._rows(), 4096):
                database.executemany(insert, ([row.get(name) for name in names] for row in chunk))
                _add_words(database, "words", chunk)
                for row in chunk:
                    first, last = days(row.get("date"))
                    own = {"first": first, "last": last, "captioned": bool(row.get("caption"))}
                    table.add(own | {name: row[name] for name in ("document", *_KEYS.names)})
            database.executescript(_INDEXES)
        (folder / _BUILT).touch()

    def _rows(self) -> Iterator[Row]:
        count = 0
        for number, source in enumerate(self.sources):
            for place, row in enumerate(source.rows(self.is_whole)):
                tail = row["name"].partition("/")[2] if number in self.workspaces else ""
                ids = {"id": self.id_of(number, row["name"])}
                ids |= {"former_id": self.id_of(number, tail)} if tail else {}
                yield row | ids | {"row": count, "source": number, "place": place}
                count += 1

    def _ask(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()


def _add_words(database: sqlite3.Connection, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
    texts = ((r["row"], "\n".join(filter(None, map(r.get, ("caption", "credit"))))) for r in rows)
    database.executemany(
        f"INSERT INTO {table} (rowid, text, joined) VALUES (?, ?, ?)",
        ((row, *words.indexed(text)) for row, text in texts if text),
    )
