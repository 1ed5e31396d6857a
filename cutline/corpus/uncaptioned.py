"""A corpus's pictures that have no caption. They can be searched, and no model trains on them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from cutline.core.parquet import Row, RowWriter, read_table
from cutline.corpus.artifact import ORIGIN
from cutline.corpus.shards import ShardWriter, StoredImage, read_images

FOLDER, _FILE = "uncaptioned", "pictures.parquet"
PICTURES = pa.schema([pa.field(name, pa.string()) for name in ("image_id", *ORIGIN, "read_from")])


class UncaptionedWriter:
    """Writes a corpus's uncaptioned pictures. The folder is created only if there are any."""

    def __init__(self, corpus: Path) -> None:
        self._folder, self.count = corpus / FOLDER, 0

    def add(self, image: StoredImage, origin: Mapping[str, Any]) -> None:
        if not self.count:
            self._folder.mkdir()
            self._shards = ShardWriter(self._folder)
            self._rows = RowWriter(self._folder / _FILE, PICTURES)
        self._shards.add(image)
        self._rows.add({"image_id": image.image_id, **origin})
        self.count += 1

    def close(self) -> None:
        if self.count:
            self._shards.close()
            self._rows.close()


def read_origins(corpus: Path) -> pa.Table | None:
    return read_table(corpus / FOLDER / _FILE, PICTURES) if (corpus / FOLDER).is_dir() else None


def read_uncaptioned(corpus: Path) -> Iterator[tuple[StoredImage, Row]]:
    if (origins := read_origins(corpus)) is not None:
        yield from zip(read_images(corpus / FOLDER), origins.to_pylist(), strict=True)
