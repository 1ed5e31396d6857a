"""What `auto` means for a corpus's size. It depends on no machine, so a run is repeatable."""

import math
from typing import Literal

from cutline.backbones.settings import BackboneSettings


def auto_views(given: int | Literal["auto"], pictures: int) -> int:
    """About 12,000 in all. A larger corpus has variety enough of its own."""
    return min(16, math.ceil(12_000 / max(1, pictures))) if given == "auto" else given


def with_length(settings: BackboneSettings, pictures: int) -> BackboneSettings:
    """The batch grows with the root of the corpus, and the epochs shrink with it."""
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
