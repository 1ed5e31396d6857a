"""Run a frozen backbone over a labelled set once, and keep the pooled features."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from cutline import ranks
from cutline.artifacts.features import write_vectors
from cutline.artifacts.folder import write_artifact
from cutline.artifacts.images import StoredImage, read_images
from cutline.config.machine import Machine
from cutline.errors import CutlineError
from cutline.images.augment import center_crop
from cutline.images.decode import decode
from cutline.models.backbone import Backbone
from cutline.models.device import pick_device, pictures_at_once
from cutline.models.folder import ModelFolder


def extract_features(
    model: ModelFolder, labelled: Path, crop: float, snapshots: bool, out: Path
) -> None:
    steps = model.snapshots if snapshots else []
    if not ranks.is_first():
        for step in (None, *steps):
            ranks.help_with(_pooled(model.load_backbone(step), labelled, crop))
        return
    with write_artifact(out, "features") as (folder, facts):
        for step in (None, *steps):
            write_vectors(folder, step, _pooled(model.load_backbone(step), labelled, crop))
        facts.update(steps=model.steps, snapshots=steps)


@torch.no_grad()
def _pooled(
    backbone: Backbone, labelled: Path, crop: float
) -> Iterator[tuple[list[str], np.ndarray]]:
    machine = Machine.from_environment()
    device = pick_device(machine.device)
    backbone.to(device)
    size = backbone.spec.image_size

    def view(stored: StoredImage) -> np.ndarray:
        return center_crop(decode(stored.image), size, crop)

    def pool_features(batch: list[StoredImage]) -> ranks.Arrays:
        pixels = torch.from_numpy(np.stack(list(pool.map(view, batch))))  # (B, S, S, 3)
        vectors = backbone.pooled(pixels.to(device)).cpu().numpy()  # (B, C)
        if not np.isfinite(vectors).all():
            raise CutlineError("the backbone's features are not finite; check its weights")
        return {"vectors": vectors}

    images, at_once = read_images(labelled), machine.micro_batch or pictures_at_once(size)
    batches = iter(lambda: list(islice(images, at_once)), [])
    with ThreadPoolExecutor(machine.threads) as pool:
        for batch, found in ranks.in_turns(batches, pool_features):
            yield [stored.image_id for stored in batch], found["vectors"]
