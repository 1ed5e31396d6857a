"""Run a frozen model over a labelled set once, and keep its features."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cutline.backbones.embedder import BackboneEmbedder
from cutline.core import ranks
from cutline.core.folders import write_artifact
from cutline.corpus.artifact import LabelledSet
from cutline.corpus.shards import read_images
from cutline.encoders.embedder import Embedder
from cutline.evaluation.features import write_named, write_vectors
from cutline.pictures.decode import decode


def extract_features(
    model: Embedder, labelled: Path, crop: float, snapshots: bool, out: Path
) -> None:
    """Store a model's features for a labelled set, and optionally those of its snapshots.

    For a model that reads text, also store its zero-shot predictions from the class names.
    """
    trained = model.folder if isinstance(model, BackboneEmbedder) else None
    steps = trained.snapshots if trained and snapshots else []
    data, named = LabelledSet.read(labelled), dict[str, str]()

    def features(step: int | None) -> Iterator[tuple[list[str], np.ndarray]]:
        embedder, labels = (
            BackboneEmbedder(trained, step) if trained and step else model,
            list(data.classes),
        )
        names = (
            embedder.classes(list(data.classes.values()))
            if embedder.reads_text and ranks.is_first()
            else None
        )
        for batch, outputs in embedder.pictures(
            read_images(labelled),
            lambda each: embedder.pixels(decode(each.image), crop),
            len(data.labels),
        ):
            ids = [stored.image_id for stored in batch]
            if names is not None:
                best = (outputs["embedding"] @ names.T).argmax(1)
                named.update(zip(ids, (labels[number] for number in best), strict=True))
            yield ids, outputs["features"]

    if not ranks.is_first():
        for step in (None, *steps):
            ranks.help_with(features(step))
        return
    with write_artifact(out, "features") as (folder, facts):
        for step in (None, *steps):
            write_vectors(folder, step, features(step))
        if named:
            write_named(folder, named)
        facts.update(steps=trained.steps if trained else 0, snapshots=steps)
