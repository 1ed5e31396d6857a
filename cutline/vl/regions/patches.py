"""Features for boxes in a picture, from the patch tokens of SigLIP or CLIP."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from cutline.adapt.model import BASE
from cutline.encoders.hub import HubEmbedder
from cutline.learn.frozen import frozen


class PatchFeatures(nn.Module):
    """Pools a dual encoder's patch tokens over boxes, into the space that it shares with text."""

    def __init__(self, model: str, side: int | None, revision: str | None = None) -> None:
        super().__init__()
        self.embedder = HubEmbedder(dual_encoder_path(model), side, revision)
        network = self.embedder.network
        self.tower, self.side = network.picture_tower, network.image_size
        self._patches = self.side // network.patch_size

    def forward(self, images: Sequence[Image.Image], boxes: Sequence[Tensor]) -> list[Tensor]:
        """Return (R, D) features for each picture, from its (R, 4) boxes as fractions."""
        pixels = torch.from_numpy(np.stack(list(map(self.embedder.pixels, images))))
        cover = pad_sequence(
            [patch_coverage(picture_boxes, self._patches) for picture_boxes in boxes], True, 1.0
        )
        with frozen(cover.device):
            normalised = self.embedder.network.normalised(pixels).to(cover.device)
            padded = self.tower.in_boxes(normalised, cover)
        return [features[: len(corners)] for features, corners in zip(padded, boxes, strict=True)]


def dual_encoder_path(model: str) -> str:
    """Return the hub name or folder to load. For an adapted model, that is its base model."""
    return str(base) if (base := Path(model, BASE)).is_dir() else model


def patch_coverage(boxes: Tensor, patches: int) -> Tensor:
    """Return (R, P): the share of each patch, row by row, inside each box. No box is empty."""
    low = (boxes[:, :2, None].float() * patches).clamp(max=patches - 1e-3)  # (R, 2, 1)
    high = (boxes[:, 2:, None].float() * patches).maximum(low + 1e-3)
    edges = torch.arange(patches, device=boxes.device)
    across, down = (high.minimum(edges + 1) - low.maximum(edges)).clamp(min=0).unbind(1)
    return (down[:, :, None] * across[:, None]).flatten(1)
