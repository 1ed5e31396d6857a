"""A corpus or a folder as rows of a catalogue, and any one of its pictures at once."""

import logging
import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa

from cutline.core.cache import short_hash, stamp_of
from cutline.core.errors import CutlineError
from cutline.core.imports import IMPORTING
from cutline.core.parquet import open_parquet, read_table
from cutline.corpus import uncaptioned
from cutline.corpus.artifact import ORIGIN, read_captions
from cutline.corpus.listing import corpus_stamp, is_corpus, pictures_in, walk
from cutline.corpus.readers.files import is_zip, printable
from cutline.corpus.readers.records import Picture
from cutline.corpus.shards import read_listing
from cutline.pictures.decode import BadImageError

log = logging.getLogger(__name__)

Row = dict[str, Any]


def open_source(path: Path) -> "CorpusSource | FolderSource":
    return CorpusSource(path) if is_corpus(path) else FolderSource(path)


class CorpusSource:
    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self.stamp = f"{corpus_stamp(path)} {stamp_of(path / 'captions.parquet')}"
        self._folders = [path, path / uncaptioned.FOLDER]
        self._group = lru_cache(16)(self._read_group)

    def rows(self, captions: bool) -> Iterator[Row]:
        with IMPORTING:
            import polars as pl  # a catalogue is seldom built

        about = pl.DataFrame(read_captions(self.path))
        about = about.group_by("image_id").agg(
            pl.col(ORIGIN).drop_nulls().first(),
            caption=pl.col("text").unique(maintain_order=True).str.join("\n"),
        )
        if (bare := uncaptioned.read_origins(self.path)) is not None:
            about = pl.concat([about, pl.DataFrame(bare)], how="diagonal")
        table = pl.DataFrame(pa.concat_tables(map(read_listing, self._folders))).with_columns(
            name="image_id",
            path=pl.coalesce("path", "image_id"),
            stamp=pl.col("checksum").fill_null(corpus_stamp(self.path)),
        )
        table = table.join(about, on="image_id", how="left", maintain_order="left")
        if (file := self.path / "fingerprints.parquet").exists():
            groups = pl.DataFrame(read_table(file, _GROUPS)).filter(pl.len().over("group") > 1)
            groups = groups.rename({"group": "duplicates"})
            table = table.join(groups, on="image_id", how="left", maintain_order="left")
        name = self.path.resolve().name
        for row in table.iter_rows(named=True):
            yield row | {"document": _document(row["page_url"] or row["path"], name)}

    def read(self, place: int, name: str) -> bytes:
        """`place` counts its rows."""
        with suppress(CutlineError, IndexError), self._lock:
            groups, starts = self._layout
            group = self._group(*groups[at := bisect_right(starts, place) - 1])
            if group["image_id"][place - starts[at]].as_py() == name:
                return bytes(group["image"][place - starts[at]].as_py())
        self.__dict__.pop("_layout", None)
        raise BadImageError("missing image", "its corpus is being written anew")

    @cached_property
    def _layout(self) -> tuple[list[tuple[Path, int]], list[int]]:
        """Parquet is read a row group at a time. Each group, and the place of its first row."""
        groups, sizes = [], []
        for shard in (s for own in self._folders for s in sorted(own.glob("images/*.parquet"))):
            with open_parquet(shard, shard) as file:
                about = file.metadata
            groups += [(shard, number) for number in range(about.num_row_groups)]
            sizes += [about.row_group(number).num_rows for number in range(about.num_row_groups)]
        return groups, [0, *accumulate(sizes)]

    def _read_group(self, shard: Path, number: int) -> pa.Table:
        with open_parquet(shard, shard) as file:
            return file.read_row_group(number, ["image_id", "image"], use_threads=False)


_GROUPS = pa.schema([("image_id", pa.string()), ("group", pa.string())])


class FolderSource:
    """A folder, a zip or one picture. Its captions are those that `ingest` would find in it."""

    def __init__(self, path: Path) -> None:
        self.path, self._pictures = path, list(pictures_in(path))
        self._is_lone = not (path.is_dir() or is_zip(path))
        others = [file.path for file in walk(path) if not file.is_image] if path.is_dir() else []
        self.stamp = short_hash(
            *(f"{each.name} {each.stamp}" for each in self._pictures),
            *(f"{name} {stamp_of(path / name)}" for name in others),
        )

    def rows(self, captions: bool) -> Iterator[Row]:
        known = self._captions() if captions and not self._is_lone else {}
        name = printable((self.path.parent if self._is_lone else self.path).resolve().name)
        for each in self._pictures:
            about = known.get(each.name) or known.get(each.name.partition(".zip/")[2], {})
            document = _document(each.name, name)
            yield about | {"name": each.name, "stamp": each.stamp, "document": document}

    def read(self, place: int, name: str) -> bytes:
        return self._pictures[place].read()

    def _captions(self) -> dict[str, Row]:
        with IMPORTING:
            from cutline.corpus.collect import screen  # these load every reader
            from cutline.corpus.readers.captioned import caption_records
            from cutline.corpus.settings import CorpusSettings

        settings, found = (
            CorpusSettings(source=[str(self.path)], keep_splits=False),
            dict[str, Row](),
        )
        try:
            for record in screen(caption_records(settings), "caption", settings):
                if isinstance(record.picture, Picture):
                    row = found.setdefault(record.picture.path, dict(record.origin or {}))
                    row["caption"] = "\n".join(filter(None, [row.get("caption"), record.text]))
        except CutlineError as error:
            log.warning("its captions are not searched: %s", error)
        return found


def _document(place: str, source: str) -> str:
    """The site, the file or the folder that a picture is from."""
    if place.startswith(("http://", "https://")):
        with suppress(ValueError):
            return urlsplit(place).hostname or place
    file, is_page, _ = place.partition("#page=")
    if file.lower().endswith((".pdf", ".htm", ".html", ".html.gz")):
        return file
    return file.rpartition("/")[0] or (file if is_page else source)
