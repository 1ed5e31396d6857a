"""Resolve `auto` settings from the corpus size alone, so that any machine chooses the same."""

import math
from typing import Literal

from cutline.backbones.settings import BackboneSettings


def auto_views(given: int | Literal["auto"], pictures: int) -> int:
    """Return the number of views per picture.

    `auto` aims at about 12,000 views in all, since a larger corpus is varied enough without more.
    """
    return min(16, math.ceil(12_000 / max(1, pictures))) if given == "auto" else given


def resolve_auto_schedule(settings: BackboneSettings, pictures: int) -> BackboneSettings:
    """Replace an `auto` batch size or step count with a number.

    The batch size grows with the square root of the corpus size, and the number of epochs shrinks
    with it.
    """
    train, root = settings.train, math.sqrt(pictures)
    size, steps = train.batch_size, train.steps
    if size == "auto":
        wanted, most = (6 * root, 2048) if settings.adapter else (1.5 * root, 512)
        size = max(2, min(2 ** round(math.log2(wanted)), most, pictures // 2))
    if steps == "auto":
        epochs = max(10, 4000 / root) if settings.adapter else max(5, min(60, 1200 / root))
        steps = math.ceil(min(epochs, 200) * pictures / size)
    chosen = train.model_copy(update={"batch_size": size, "steps": steps})
    return settings.model_copy(update={"train": chosen})
