"""Look names up in a Wikidata dump, or in a table of names and classes."""

import bz2
import gzip
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

from cutline.cleaning.lookup_table import Item, Lookups
from cutline.cleaning.names import key
from cutline.cleaning.wikidata import item_keys, parse_item
from cutline.core.errors import CutlineError
from cutline.corpus.readers.columns import Role
from cutline.corpus.readers.files import READ_ERRORS, describe, open_file
from cutline.corpus.readers.records import Problem
from cutline.corpus.readers.tables import load_json, read_rows, texts_in
from cutline.corpus.settings import TableSettings

_ROLES = [
    Role("name", ("name|entity|designation", "label|itemlabel|title")),
    Role("class", ("class(es)?|hypernyms?|classlabel", "instanceof|p31|type|category|kind")),
    Role("id", ("qid", "id"), required=False),
    Role("aliases", ("alias(es)?",), required=False),
    Role("description", ("description",), required=False),
    Role("superclass", ("subclassof|p279",), required=False),
    Role("vessel", ("vesselclass|p289",), required=False),
]


def look_up_in_file(path: Path, names: Sequence[str]) -> Lookups:
    """Look names up in a dump or a table.

    A dump is streamed, and is read again only for classes that came before the items that need
    them.
    """
    wanted: dict[str, list[str]] = {key(name): [] for name in names}
    read, items = _reader(path), dict[str, Item]()
    for item in read():
        matches = (
            [k for k in item_keys(item) if k in wanted] if item.parents or item.description else []
        )
        for each in matches:
            wanted[each].append(item.id)
        if matches or item.subclass_of or item.label.islower():
            items[item.id] = item
    lookups = Lookups({name: wanted[key(name)] for name in names}, items)
    absent: set[str] = set()
    while missing := set(lookups.missing()) - absent:
        items |= {item.id: item for item in read() if item.id in missing}
        absent |= missing - set(items)
    return lookups.cut_to(names)


def _reader(path: Path) -> Callable[[], Iterable[Item]]:
    if path.is_dir():
        if not (files := sorted(path.glob("*.json"))):
            raise CutlineError(f"{path}: holds no look-ups and no entity documents (.json)")
        return lambda: (item for file in files for item in _reader(file)())
    file = open_file(path)[0]
    if re.search(r"(?i)\.(csv|tsv)\.(gz|bz2)$", file.name):
        raise CutlineError(f"{path}: only a dump may be packed; unpack a table")
    if file.suffix in (".gz", ".bz2") or _is_dump(path):
        return lambda: _dump_items(path)
    items = _json_items(path, load_json(file, None)) if file.suffix == ".json" else None
    items = items or list(_table_items(path))
    if not items:
        raise CutlineError(f"{path}: holds no names")
    return lambda: items


def _open(path: Path) -> IO[bytes]:
    opener = {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix.lower(), open)
    return opener(path, "rb")  # type: ignore[operator]


def _is_dump(path: Path) -> bool:
    """Whether a file has one entity on each line, with or without a JSON list around them."""
    with _open(path) as stream:
        lines = [line.strip(b"\xef\xbb\xbf \r\n,") for line in islice(stream, 3)]
    first = next((line for line in lines if line not in (b"", b"[")), b"")
    return (
        first[:1] + first[-1:] == b"{}"
        and b'"labels"' in first
        and not re.match(rb'\{\s*"(entities|Q\d+)"', first)
    )


def _dump_items(path: Path) -> Iterator[Item]:
    number = 0
    try:
        with _open(path) as stream:
            for number, line in enumerate(stream, 1):  # noqa: B007
                if text := line.strip(b"\xef\xbb\xbf \r\n,[]"):
                    yield parse_item(json.loads(text))
    except READ_ERRORS as error:
        raise CutlineError(f"{path}: cannot be read: {describe(error)}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise CutlineError(f"{path}, line {number}: is not a whole Wikidata entity") from None


def _json_items(path: Path, document: object) -> list[Item] | None:
    """Parse entity documents, or a map from names to classes. Return None for a list of rows."""
    if isinstance(document, dict):
        if all(isinstance(value, str) for value in document.values()):
            return [
                i
                for name, kind in document.items()
                for i in _row_items(name, {"name": [name], "class": [kind]})
            ]
        document = (
            [document]
            if "labels" in document
            else list(document.get("entities", document).values())
        )
    if not (
        isinstance(document, list) and any(isinstance(d, dict) and "labels" in d for d in document)
    ):
        return None
    try:
        return [parse_item(each) for each in document]
    except (KeyError, TypeError, AttributeError):
        raise CutlineError(f"{path}: holds something that is not a Wikidata entity") from None


def _table_items(path: Path) -> Iterator[Item]:
    for where, row in read_rows(open_file(path)[0], _ROLES, TableSettings(source=[str(path)])):
        if isinstance(row, Problem):
            raise CutlineError(f"{where}: {row.detail}")
        cells = {role: [text for text in texts_in(each) if text] for role, each in row.items()}
        if cells["name"]:
            yield from _row_items(f"row {where.rpartition(':')[2]}", cells)


def _row_items(fallback_id: str, cells: dict[str, list[str]]) -> Iterator[Item]:
    """Yield a table row's items. A class is another row's id, or a word that becomes an item."""
    classes = [*cells.get("vessel", ()), *cells["class"]]
    words = [each for each in classes if not re.fullmatch(r"Q\d+", each)]
    yield from (Item(word.lower(), word.lower()) for word in words)
    yield Item(
        id=f"{(cells.get('id') or [fallback_id])[0]}" + (f" as {words[0]}" if words else ""),
        label=cells["name"][0],
        aliases=tuple(
            a.strip() for cell in cells.get("aliases", ()) for a in re.split("[|;]", cell)
        ),
        description=" ".join(cells.get("description", ())),
        instance_of=tuple(each.lower() if each in words else each for each in classes),
        subclass_of=tuple(cells.get("superclass", ())),
        from_table=bool(words),
    )
