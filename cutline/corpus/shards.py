"""Pictures as JPEG bytes in Parquet shards: the `images/` folder of a corpus or labelled set."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from cutline.core import ranks
from cutline.core.errors import CutlineError
from cutline.core.parquet import RowWriter, read_batches, read_table, schema
from cutline.corpus.identity import hash_of

IMAGES = schema(
    image_id=pa.string(), image=pa.binary(), width=pa.int32(), height=pa.int32()
).append(pa.field("path", pa.string()))
_CHECKSUM = pa.field("checksum", pa.string())  # the first release wrote none
SHARD_BYTES = 256 << 20


@dataclass(frozen=True)
class StoredImage:
    """A picture as a corpus stores it: JPEG bytes, with its id and size."""

    image_id: str
    image: bytes
    width: int
    height: int
    path: str | None  # where the original lay, relative to its source


class ShardWriter:
    """Writes pictures to Parquet shards, starting a new one when a shard is full."""

    def __init__(self, folder: Path, shard_bytes: int = SHARD_BYTES) -> None:
        self._folder = folder / "images"
        self._folder.mkdir()
        self._shard_bytes = shard_bytes
        self._shards = self._bytes = 0
        # There is a first shard even for no picture, as DVC keeps no empty folder.
        self._writer: RowWriter | None = self._next_shard()

    def _next_shard(self) -> RowWriter:
        self._shards += 1
        return RowWriter(
            self._folder / f"{self._shards - 1:05d}.parquet",
            IMAGES.append(_CHECKSUM),
            compression="none",
            use_dictionary=False,
            write_statistics=False,
            write_batch_size=8,  # a page ends only between batches, and is read whole
        )

    def add(self, image: StoredImage) -> None:
        self._writer = self._writer or self._next_shard()
        checksum = hash_of(image.image)
        self._writer.add(vars(image) | {"checksum": checksum}, len(image.image))
        self._bytes += len(image.image)
        if self._bytes >= self._shard_bytes:
            self.close()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer, self._bytes = None, 0


def read_images(folder: Path, ids: Collection[str] | None = None) -> Iterator[StoredImage]:
    """Stream the pictures named, or all of them, in stored order."""
    wanted = None if ids is None else set(ids)
    for shard in sorted((folder / "images").glob("*.parquet")):
        for batch in read_batches(shard, IMAGES, 32):
            for row in batch.to_pylist():
                if wanted is not None:
                    if row["image_id"] not in wanted:
                        continue
                    wanted.remove(row["image_id"])
                yield StoredImage(**row)
            if wanted is not None and not wanted:
                return
    if wanted:
        raise CutlineError(f"{folder / 'images'}: has no image '{min(wanted)}'")


def read_paths(folder: Path) -> dict[str, str]:
    """Return the path of each picture's original, by id."""
    return {
        row["image_id"]: row["path"] or row["image_id"] for row in read_listing(folder).to_pylist()
    }


def read_checksums(folder: Path) -> dict[str, str]:
    """Return a hash of each stored picture's bytes, by id."""
    listing = read_listing(folder)
    if listing["checksum"].null_count:
        return {stored.image_id: hash_of(stored.image) for stored in read_images(folder)}
    return dict(zip(listing["image_id"].to_pylist(), listing["checksum"].to_pylist(), strict=True))


def read_listing(folder: Path) -> pa.Table:
    """Read each picture's `image_id`, `path` and `checksum`, in stored order."""
    columns = pa.schema([IMAGES.field("image_id"), IMAGES.field("path"), _CHECKSUM])
    shards = sorted((folder / "images").glob("*.parquet"))
    return pa.concat_tables([columns.empty_table(), *(read_table(s, columns) for s in shards)])


class ImageFile:
    """Random access to pictures, which Parquet cannot give, through one flat scratch file.

    The file is mapped on first use, so workers share it through the page cache.
    """

    def __init__(self, folder: Path, ids: Sequence[str], scratch: Path) -> None:
        self._path = scratch
        self._spans = np.zeros((len(ids), 2), np.int64)
        self._map: np.memmap | None = None
        position = {image_id: index for index, image_id in enumerate(ids)}
        digest, end = hashlib.sha256(), 0
        with ranks.written_once(scratch) as file:
            for stored in read_images(folder, ids):
                start, end = end, end + file.write(stored.image)
                self._spans[position[stored.image_id]] = start, end
                digest.update(stored.image)
        digest.update(self._spans.tobytes())
        self.digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, index: int) -> bytes:
        if self._map is None:
            self._map = np.memmap(self._path, mode="r")
        start, end = self._spans[index]
        return self._map[start:end].tobytes()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_map": None}
