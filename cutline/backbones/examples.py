"""Caption the same few pictures with every captioning model (Kern, figures 16 and 17)."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cutline.backbones.captioner import Captioner
from cutline.core.parquet import Row
from cutline.corpus.artifact import Corpus, LabelledSet, in_splits
from cutline.corpus.shards import read_images
from cutline.pictures.decode import decode, to_stored_jpeg

THUMBNAIL = 192


def caption_examples(
    models: Mapping[str, Path],
    corpora: Mapping[str, Path],
    labelled: Mapping[str, Path],
    count: int,
    beams: int,
) -> list[Row]:
    """Return one row per model and sampled picture, with the true and the generated text."""
    pictures: list[dict[str, Any]] = []
    for name, path in corpora.items():
        for row in _sample(Corpus.read(path).captions, path, count):
            pictures.append(row | {"section": "corpora", "name": name, "truth": row["text"]})
    for name, path in labelled.items():
        data = LabelledSet.read(path)
        for row in _sample(data.labels, path, count):
            truth = data.classes[row["label"]]
            pictures.append(row | {"section": "labelled", "name": name, "truth": truth})
    rows: list[Row] = []
    for model, path in models.items():
        captions = Captioner(path, beams)(decode(picture["image"]) for picture in pictures)
        for picture, text in zip(pictures, captions, strict=True):
            small = to_stored_jpeg(picture["image"], THUMBNAIL, 2 * THUMBNAIL, quality=85)[0]
            rows.append(picture | {"image": small, "model": model, "caption": text})
    return rows


def _sample(table: pa.Table, folder: Path, count: int) -> Iterator[dict[str, Any]]:
    """Draw pictures at random, held-out ones if there are any, and yield each one's first row."""
    held_out = in_splits(table, ["val", "test"])
    table = held_out if len(held_out) else table
    ids = pc.unique(table["image_id"]).sort()
    chosen = ids.take(np.random.default_rng(0).permutation(len(ids))[:count])
    first = table.take(pc.index_in(chosen, table["image_id"].combine_chunks())).to_pylist()
    images = {stored.image_id: stored.image for stored in read_images(folder, chosen.to_pylist())}
    for row in first:
        yield row | {"image": images[row["image_id"]]}
