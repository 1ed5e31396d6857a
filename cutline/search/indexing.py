"""Keep an index of a user's pictures up to date, and find the nearest in it."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import platformdirs
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from cutline.core.errors import CutlineError, listing
from cutline.core.folders import MANIFEST, refuse_to_destroy
from cutline.corpus.listing import NONE_READ, Listed, is_corpus, original_path, pictures_in
from cutline.corpus.readers.files import is_zip, printable
from cutline.search.index import KIND, PICTURES, SearchIndex

log = logging.getLogger(__name__)

Encode = Callable[[Iterable[Listed]], Iterator[tuple[list[Listed], np.ndarray]]]


@dataclass(frozen=True)
class Found:
    source: Path
    name: str
    path: str
    score: float


def default_folder(model: str, sources: Sequence[Path]) -> Path:
    """In the user's cache, since the pictures' own folder may be read-only or tracked by DVC."""
    # Lone files go by their folders, so that a shell's pattern finds its index again.
    places = {_key(s) if s.is_dir() or is_zip(s) else f"{_key(s.parent)}/*" for s in sources}
    key = hashlib.sha256("\0".join([model, *sorted(places)]).encode()).hexdigest()
    return platformdirs.user_cache_path("cutline") / "indexes" / key[:16]


def kept_index(
    folder: Path, model: str, width: int, sources: Sequence[Path], encode: Encode
) -> SearchIndex:
    """The index of the `sources` as they are now. With none, the index as it was left."""
    if not sources:
        return _read(folder, model)
    refuse_to_destroy(folder, KIND)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        exists = (folder / MANIFEST).exists()
        index = _read(folder, model) if exists else SearchIndex.empty(model, width)
        held = index.pictures.filter(pc.field("name") != "")["source"].unique().to_pylist()
        if others := sorted(set(held) - set(map(_key, sources))):
            raise CutlineError(
                f"{folder}: also holds {listing(others, 3)}, which it would lose; "
                "name that too, or choose a new folder"
            )
        try:
            added, removed = _update(index, sources, encode)
        except KeyboardInterrupt:
            if 0 < len(index.pictures) == len(index.vectors):  # the next search goes on from here
                index.write(folder)
            raise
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
    spelt, found = {_key(source): source for source in given}, []
    for row, score in zip(index.pictures.take(rows).to_pylist(), scores[rows], strict=True):
        source = spelt.get(row["source"], Path(row["source"]))
        path = row["path"] or original_path(source, row["name"])
        found.append(Found(source, row["name"], path, float(score)))
    return found


def _read(folder: Path, model: str) -> SearchIndex:
    if (index := SearchIndex.read(folder)).model != model:
        raise CutlineError(f"{folder}: was made with another model; choose a new folder")
    return index


def _update(index: SearchIndex, sources: Sequence[Path], encode: Encode) -> tuple[int, int]:
    """Only new and changed pictures are read."""
    columns = (index.pictures[name].to_pylist() for name in ("source", "name", "stamp"))
    known = {key: row for row, key in enumerate(zip(*columns, strict=True))}
    kept = np.zeros(len(index.pictures), bool)

    def is_new(source: str, name: str, stamp: str) -> bool:
        if (row := known.get((source, name, stamp))) is not None:
            kept[row] = True
        return row is None

    distinct = {_key(source): source for source in sources}
    keys = {source: key for key, source in distinct.items()}
    corpora = set(filter(is_corpus, keys))
    new = (p for source, key in keys.items() for p in pictures_in(source, partial(is_new, key)))
    tables, parts = [index.pictures], [index.vectors]
    try:
        for pictures, vectors in encode(new):
            rows = [
                {"source": keys[p.source], "name": p.name, "stamp": p.stamp}
                | {"path": p.path if p.source in corpora else None}
                for p in pictures
            ]
            tables.append(pa.Table.from_pylist(rows, PICTURES))
            parts.append(vectors)
    finally:
        index.pictures = pa.concat_tables(tables)
        index.vectors = np.concatenate(parts) if len(parts) > 1 else parts[0]
    added = len(index.pictures) - len(kept)
    if not kept.all():
        stays = np.pad(kept, (0, added), constant_values=True)
        index.vectors, index.pictures = index.vectors[stays], index.pictures.filter(stays)
    return added, int((~kept).sum())


def _key(source: Path) -> str:
    return printable(str(source.resolve()))
