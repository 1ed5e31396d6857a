"""Run a frozen backbone over views of a corpus once, so that an adapter trains in seconds."""

import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from cutline import ranks
from cutline.artifacts.corpus import in_splits, read_captions
from cutline.artifacts.images import StoredImage, read_images
from cutline.artifacts.views import as_table, write_views
from cutline.config.jobs import ViewsJob
from cutline.images.augment import augment, center_crop
from cutline.images.decode import decode
from cutline.models.backbone import Backbone
from cutline.models.encoder import ImageEncoder
from cutline.training.encoding import encode_all
from cutline.training.length import auto_views
from cutline.training.parts import in_parts
from cutline.training.session import State


def cache_views(job: ViewsJob, backbone: Backbone, state: State) -> None:
    captions, size = read_captions(Path(job.corpus)), job.network.image_size
    train, val = (
        set(in_splits(captions, [split])["image_id"].unique().to_pylist())
        for split in ("train", "val")
    )
    count = auto_views(job.views, len(train))

    def wanted() -> Iterator[tuple[StoredImage, int]]:
        for stored in read_images(Path(job.corpus), train | val):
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
        for items, found in encode_all(encoder, left, pixels, total, "view"):
            ids, views = [stored.image_id for stored, _ in items], [view for _, view in items]
            yield len(items), as_table(ids, views, found["features"])

    inputs = [Path(path) for path in (job.corpus, job.network.weights_file) if path]
    tables = in_parts(state, job.model_dump_json(), inputs, work)
    if ranks.is_first():
        write_views(Path(job.out), count, tables)
    else:
        ranks.help_with(tables)
