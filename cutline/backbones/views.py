"""Cache a frozen backbone's features for views of a corpus, so that an adapter trains quickly.

View 0 of a picture is its centre crop, and the others are random augmentations.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from cutline.backbones.encoder import ImageEncoder
from cutline.backbones.jobs import ViewsJob
from cutline.backbones.length import auto_views
from cutline.backbones.network import Backbone
from cutline.core import ranks
from cutline.core.errors import CutlineError
from cutline.core.folders import read_manifest, write_artifact
from cutline.core.parquet import read_batches, schema, write_tables
from cutline.core.state import State
from cutline.core.vector_file import VectorFile
from cutline.corpus.artifact import in_splits, read_captions
from cutline.corpus.shards import StoredImage, read_images
from cutline.learn.encoding import encode_all
from cutline.learn.resumable import in_parts
from cutline.pictures.augment import augment, center_crop
from cutline.pictures.decode import decode

KIND = "set of views"
FILE = "views.parquet"
VIEWS = schema(image_id=pa.string(), view=pa.int32(), vector=pa.list_(pa.float32()))


def as_table(ids: Sequence[str], views: Sequence[int], vectors: np.ndarray) -> pa.Table:
    rows = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table([ids, views, rows], VIEWS.names).cast(VIEWS)


def write_views(out: Path, count: int, tables: Iterable[pa.Table]) -> None:
    """Store the features: `count` views of each training picture, and one of each val picture."""
    with write_artifact(out, KIND) as (folder, facts):
        write_tables(folder / FILE, VIEWS, tables)
        facts["views"] = count


def count_views(folder: Path) -> int:
    return int(read_manifest(folder, KIND)["views"])


def map_views(folder: Path, ids: pa.Array, views: int, scratch: Path) -> VectorFile:
    """Load the features into a memory-mapped file. Row `views * i + v` is view v of picture i."""
    numbers = {name: number for number, name in enumerate(ids.to_pylist())}

    def pieces() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rows_read = 0
        for batch in read_batches(folder / FILE, VIEWS, 4096):
            owners = np.array([numbers.get(name, -1) for name in batch["image_id"].to_pylist()])
            view = batch["view"].to_numpy()
            kept = (owners >= 0) & (view < views)
            vectors = batch["vector"].flatten().to_numpy().reshape(len(batch), -1)
            rows_read += kept.sum()
            yield (views * owners + view)[kept], vectors[kept]
        if rows_read != views * len(ids):
            raise CutlineError(f"{folder}: was made for other pictures; run `dvc repro`")

    return VectorFile(scratch, views * len(ids), pieces())


def cache_views(job: ViewsJob, backbone: Backbone, state: State) -> None:
    """Encode every view and store the features. An interrupted run resumes where it stopped."""
    captions, size = read_captions(job.corpus), job.network.image_size
    train, val = (
        set(in_splits(captions, [split])["image_id"].unique().to_pylist())
        for split in ("train", "val")
    )
    count = auto_views(job.views, len(train))

    def wanted() -> Iterator[tuple[StoredImage, int]]:
        for stored in read_images(job.corpus, train | val):
            yield from ((stored, view) for view in range(count if stored.image_id in train else 1))

    def pixels(item: tuple[StoredImage, int]) -> np.ndarray:
        stored, view = item
        if not view:
            return center_crop(decode(stored.image), size)
        rng = np.random.default_rng([job.network.seed, view, zlib.crc32(stored.image_id.encode())])
        return augment(stored.image, size, job.augment, rng)[0]

    def work(done: int) -> Iterator[tuple[int, pa.Table]]:
        left, total = islice(wanted(), done, None), count * len(train) + len(val) - done
        encoder = ImageEncoder(backbone, blocks=job.blocks)
        for items, outputs in encode_all(encoder, left, pixels, total, "view"):
            ids, views = [stored.image_id for stored, _ in items], [view for _, view in items]
            yield len(items), as_table(ids, views, outputs["features"])

    inputs = [Path(path) for path in (job.corpus, job.network.weights_file) if path]
    tables = in_parts(state, job.model_dump_json(), inputs, work)
    if ranks.is_first():
        write_views(job.out, count, tables)
    else:
        ranks.help_with(tables)
