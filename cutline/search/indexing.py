"""Keep an index of a user's pictures up to date, and find the nearest in it."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from cutline.core.cache import cache_folder
from cutline.core.errors import CutlineError, listing
from cutline.core.folders import MANIFEST, refuse_to_destroy
from cutline.corpus.listing import (
    NONE_READ,
    Listed,
    is_corpus,
    original_path,
    pictures_in,
    prepared,
)
from cutline.corpus.readers.files import is_zip, printable
from cutline.encoders.embedder import Arrays, Embedder
from cutline.search.index import KIND, PICTURES, SearchIndex

log = logging.getLogger(__name__)

SAVE_SECONDS = 60

Encode = Callable[[Iterable[Listed]], Iterator[tuple[list[Listed], np.ndarray]]]


@dataclass(frozen=True)
class Found:
    source: Path
    name: str
    path: str
    score: float
    matched: tuple[str, ...] = ()
    caption: str | None = None


def default_folder(model: str, sources: Sequence[Path]) -> Path:
    return cache_folder("indexes", model, *places_of(sources))


def places_of(sources: Sequence[Path]) -> list[str]:
    """Lone files go by their folders, so that a shell's pattern finds its index again."""
    return sorted(
        {source_key(s) if s.is_dir() or is_zip(s) else f"{source_key(s.parent)}/*" for s in sources}
    )


def encoded(
    embedder: Embedder, pictures: Iterable[Listed]
) -> Iterator[tuple[list[Listed], Arrays]]:
    """Those that can be read, some at a time, with the model's outputs."""
    readable = prepared(pictures, embedder.file_pixels)
    for chunk, found in embedder.pictures(readable, itemgetter(1)):
        yield [picture for picture, _ in chunk], found


def kept_index(folder: Path, model: str, sources: Sequence[Path], encode: Encode) -> SearchIndex:
    """The index of the `sources` as they are now. With none, the index as it was left."""
    if not sources:
        return _read(folder, model)
    refuse_to_destroy(folder, KIND)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        exists = (folder / MANIFEST).exists()
        index = _read(folder, model) if exists else SearchIndex.empty(model)
        held = index.pictures.filter(pc.field("name") != "")["source"].unique().to_pylist()
        if others := sorted(set(held) - set(map(source_key, sources))):
            raise CutlineError(
                f"{folder}: also holds {listing(others, 3)}, which it would lose; "
                "name that too, or choose a new folder"
            )
        added, removed = _update(index, sources, encode, partial(index.write, folder))
        if not len(index.pictures):
            raise CutlineError(NONE_READ)
        if added or removed:
            index.write(folder)
            log.info("the index in %s gained %d pictures and lost %d", folder, added, removed)
    return index


def nearest(index: SearchIndex, query: np.ndarray, top: int, given: Sequence[Path]) -> list[Found]:
    """Paths start as the sources were `given`, or else are absolute."""
    scores = index.vectors @ query
    rows = np.argsort(-scores, kind="stable")[:top]
    spelt, found = {source_key(source): source for source in given}, []
    for row, score in zip(index.pictures.take(rows).to_pylist(), scores[rows], strict=True):
        source = spelt.get(row["source"], Path(row["source"]))
        path = row["path"] or original_path(source, row["name"])
        found.append(Found(source, row["name"], path, float(score)))
    return found


def _read(folder: Path, model: str) -> SearchIndex:
    if (index := SearchIndex.read(folder)).model != model:
        raise CutlineError(f"{folder}: was made with another model; choose a new folder")
    return index


def _update(
    index: SearchIndex, sources: Sequence[Path], encode: Encode, save: Callable[[], None]
) -> tuple[int, int]:
    """Only new and changed pictures are read. After a stop or a kill, the next search goes on."""
    columns = (index.pictures[name].to_pylist() for name in ("source", "name", "stamp"))
    known = {key: row for row, key in enumerate(zip(*columns, strict=True))}
    kept = np.zeros(len(index.pictures), bool)

    def is_new(source: str, name: str, stamp: str) -> bool:
        if (row := known.get((source, name, stamp))) is not None:
            kept[row] = True
        return row is None

    distinct = {source_key(source): source for source in sources}
    keys = {source: key for key, source in distinct.items()}
    corpora = set(filter(is_corpus, keys))
    new = (p for source, key in keys.items() for p in pictures_in(source, partial(is_new, key)))
    done: list[tuple[pa.Table, np.ndarray]] = []
    due = time.monotonic() + SAVE_SECONDS

    def add_done() -> None:
        index.add([table for table, _ in done], [vectors for _, vectors in done])
        done.clear()

    try:
        for pictures, vectors in encode(new):
            rows = [
                {"source": keys[p.source], "name": p.name, "stamp": p.stamp}
                | {"path": p.path if p.source in corpora else None}
                for p in pictures
            ]
            done.append((pa.Table.from_pylist(rows, PICTURES), vectors))
            if (began := time.monotonic()) > due:
                add_done()
                save()
                due = time.monotonic() + max(SAVE_SECONDS, 20 * (time.monotonic() - began))
    except KeyboardInterrupt:
        if done and len(index.pictures) == len(index.vectors):
            add_done()
            save()
        raise
    add_done()
    added = len(index.pictures) - len(kept)
    if not kept.all():
        stays = np.pad(kept, (0, added), constant_values=True)
        index.vectors, index.pictures = index.vectors[stays], index.pictures.filter(stays)
    return added, int((~kept).sum())


def source_key(source: Path) -> str:
    return printable(str(source.resolve()))
