"""Run a frozen backbone over views of a corpus once, so that an adapter trains in seconds."""

import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from cutline.backbones.encoder import ImageEncoder
from cutline.backbones.length import auto_views
from cutline.backbones.network import Backbone
from cutline.backbones.stages import Views
from cutline.backbones.views import as_table, write_views
from cutline.core import ranks
from cutline.core.state import State
from cutline.corpus.artifact import in_splits, read_captions
from cutline.corpus.shards import StoredImage, read_images
from cutline.learn.encoding import encode_all
from cutline.learn.resumable import in_parts
from cutline.pictures.augment import augment, center_crop
from cutline.pictures.decode import decode


def cache_views(stage: Views, backbone: Backbone, state: State) -> None:
    captions, size = read_captions(stage.corpus), stage.network.image_size
    train, val = (
        set(in_splits(captions, [split])["image_id"].unique().to_pylist())
        for split in ("train", "val")
    )
    count = auto_views(stage.views, len(train))

    def wanted() -> Iterator[tuple[StoredImage, int]]:
        for stored in read_images(stage.corpus, train | val):
            yield from ((stored, view) for view in range(count if stored.image_id in train else 1))

    def pixels(item: tuple[StoredImage, int]) -> np.ndarray:
        stored, view = item
        if not view:
            return center_crop(decode(stored.image), size)
        rng = np.random.default_rng(
            [stage.network.seed, view, zlib.crc32(stored.image_id.encode())]
        )
        return augment(stored.image, size, stage.augment, rng)[0]

    def work(done: int) -> Iterator[tuple[int, pa.Table]]:
        left, total = islice(wanted(), done, None), count * len(train) + len(val) - done
        encoder = ImageEncoder(backbone, blocks=stage.blocks)
        for items, found in encode_all(encoder, left, pixels, total, "view"):
            ids, views = [stored.image_id for stored, _ in items], [view for _, view in items]
            yield len(items), as_table(ids, views, found["features"])

    inputs = [Path(path) for path in (stage.corpus, stage.network.weights_file) if path]
    tables = in_parts(state, stage.model_dump_json(), inputs, work)
    if ranks.is_first():
        write_views(stage.out, count, tables)
    else:
        ranks.help_with(tables)
