"""SigLIP or CLIP as a network that takes a picture's bytes and a text's windows."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cutline.encoders.towers import Pass, towers_of


class DualEncoder(nn.Module):
    """Both towers, with what a picture's bytes need before they enter."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, model: Any, mean: Sequence[float], std: Sequence[float], side: int | None = None
    ) -> None:
        """With a `side`, it takes pictures of that many whole patches, in place of its own size."""
        super().__init__()
        self.picture_tower, self.text_tower = towers_of(model, any_size=bool(side))
        config = model.config.vision_config
        patches = getattr(config, "num_patches", None)
        self.image_size = math.isqrt(patches) * config.patch_size if patches else config.image_size
        self.patch_size: int = config.patch_size
        if side:
            self.image_size = max(1, round(side / self.patch_size)) * self.patch_size
        self.register_buffer("mean", torch.tensor(mean), persistent=False)
        self.register_buffer("std", torch.tensor(std), persistent=False)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return {"features": self.pictures(self.normalised(images)).vectors}

    def normalised(self, images: Tensor) -> Tensor:
        """(B, S, S, 3) bytes to the (B, 3, S, S) that the tower takes."""
        return ((images / 255 - self.mean) / self.std).permute(0, 3, 1, 2)

    def pictures(self, images: Tensor, last: int = 0) -> Pass:
        return self.picture_tower.run(images, None, last)

    def windows(self, windows: Tensor, last: int = 0) -> Pass:
        """For (B, 2, T) ids and masks."""
        return self.text_tower.run(windows[:, 0], windows[:, 1], last)
