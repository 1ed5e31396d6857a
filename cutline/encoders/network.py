"""SigLIP or CLIP as a network that takes a picture's bytes and a text's windows."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cutline.encoders.towers import Pass, towers_of


class DualEncoder(nn.Module):
    """The picture and text towers, with the normalisation of the pixels."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, model: Any, mean: Sequence[float], std: Sequence[float], side: int | None = None
    ) -> None:
        """Wrap a model. `side` overrides its input size in pixels, rounded to whole patches."""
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
        """Convert (B, S, S, 3) bytes to the normalised (B, 3, S, S) input of the picture tower."""
        return ((images / 255 - self.mean) / self.std).permute(0, 3, 1, 2)

    def pictures(self, images: Tensor, last: int = 0) -> Pass:
        """Run the picture tower on normalised pictures. See `Tower.run` for `last`."""
        return self.picture_tower.run(images, None, last)

    def windows(self, windows: Tensor, last: int = 0) -> Pass:
        """Run the text tower on (B, 2, T) token ids and masks."""
        return self.text_tower.run(windows[:, 0], windows[:, 1], last)
