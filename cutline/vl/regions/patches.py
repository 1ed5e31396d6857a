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


class Patches(nn.Module):
    """Its features lie in the space that the model shares with text."""

    def __init__(self, model: str, side: int | None, revision: str | None = None) -> None:
        super().__init__()
        self.embedder = HubEmbedder(towers_in(model), side, revision)
        network = self.embedder.network
        self.tower, self.side = network.picture_tower, network.image_size
        self._patches = self.side // network.patch_size

    def forward(self, images: Sequence[Image.Image], boxes: Sequence[Tensor]) -> list[Tensor]:
        """(R, D) for each picture, from its (R, 4) boxes as fractions."""
        pixels = torch.from_numpy(np.stack(list(map(self.embedder.pixels, images))))
        cover = pad_sequence(
            [covered(picture_boxes, self._patches) for picture_boxes in boxes], True, 1.0
        )
        with frozen(cover.device):
            normalised = self.embedder.network.normalised(pixels).to(cover.device)
            padded = self.tower.in_boxes(normalised, cover)
        return [features[: len(corners)] for features, corners in zip(padded, boxes, strict=True)]


def towers_in(model: str) -> str:
    """Of a name on the hub, or a folder. An adapted model's are its base's."""
    return str(base) if (base := Path(model, BASE)).is_dir() else model


def covered(boxes: Tensor, patches: int) -> Tensor:
    """(R, P): the share of each patch, row by row, that lies in each box. None is empty."""
    low = (boxes[:, :2, None].float() * patches).clamp(max=patches - 1e-3)  # (R, 2, 1)
    high = (boxes[:, 2:, None].float() * patches).maximum(low + 1e-3)
    edges = torch.arange(patches, device=boxes.device)
    across, down = (high.minimum(edges + 1) - low.maximum(edges)).clamp(min=0).unbind(1)
    return (down[:, :, None] * across[:, None]).flatten(1)
