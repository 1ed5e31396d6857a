"""Run a frozen model over a labelled set once, and keep its features."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cutline import ranks
from cutline.artifacts.corpus import LabelledSet
from cutline.artifacts.features import write_named, write_vectors
from cutline.artifacts.folder import write_artifact
from cutline.artifacts.images import StoredImage, read_images
from cutline.evaluation.naming import TextSide, reads_text
from cutline.images.augment import center_crop
from cutline.images.decode import decode
from cutline.models.folder import ModelFolder
from cutline.training.encoding import encode_all


def extract_features(
    model: ModelFolder, labelled: Path, crop: float, snapshots: bool, out: Path
) -> None:
    """A model that reads text also names each picture's class, from the classes' names alone."""
    steps = model.snapshots if snapshots else []
    classes, named = LabelledSet.read(labelled).classes, dict[str, str]()

    def view(stored: StoredImage) -> np.ndarray:
        return center_crop(decode(stored.image), model.backbone.image_size, crop)

    def features(step: int | None) -> Iterator[tuple[list[str], np.ndarray]]:
        encoder, names, labels = model.load_encoder(step), None, list(classes)
        if step is None and reads_text(model) and ranks.is_first():
            names = TextSide(model, encoder.text_map).classes(list(classes.values()))
        for batch, found in encode_all(encoder, read_images(labelled), view):
            ids = [stored.image_id for stored in batch]
            if names is not None:
                best = (found["embedding"] @ names.T).argmax(1)
                named.update(zip(ids, (labels[number] for number in best), strict=True))
            yield ids, found["features"]

    if not ranks.is_first():
        for step in (None, *steps):
            ranks.help_with(features(step))
        return
    with write_artifact(out, "features") as (folder, facts):
        for step in (None, *steps):
            write_vectors(folder, step, features(step))
        if named:
            write_named(folder, named)
        facts.update(steps=model.steps, snapshots=steps)
