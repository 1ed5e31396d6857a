"""A backbone's features for boxes in a picture."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import roi_align

from cutline.backbones.network import Backbone


def pool_regions(
    backbone: Backbone,
    pictures: Sequence[Tensor],
    boxes: Sequence[Tensor],
    hidden: Sequence[Tensor] | None = None,
) -> list[Tensor]:
    """Average the last feature map over each box, by RoIAlign.

    Pictures of one size go through together. None is padded, as that would change its features.

    Args:
        pictures: (h, w, 3) bytes each.
        boxes: (R, 4) each: x1, y1, x2, y2, as fractions of the picture.
        hidden: (R,) each: boxes whose pixels are set to the mean before the backbone sees them.

    Returns:
        (R, D) for each picture.
    """
    by_size: dict[torch.Size, list[int]] = {}
    for index, picture in enumerate(pictures):
        by_size.setdefault(picture.shape, []).append(index)
    pooled: dict[int, Tensor] = {}
    for indices in by_size.values():
        pixels = backbone.normalise(torch.stack([pictures[i] for i in indices]))  # (B, 3, h, w)
        if hidden is not None:
            for picture, index in zip(pixels, indices, strict=True):
                _blank(picture, boxes[index][hidden[index]])
        maps = backbone.feature_map(pixels).float()
        rois = [_scaled(boxes[index], maps) for index in indices]
        features = roi_align(maps, rois, output_size=1, aligned=True).flatten(1)
        pooled |= zip(indices, features.split(list(map(len, rois))), strict=True)
    return [pooled[index] for index in range(len(pictures))]


def _scaled(boxes: Tensor, grid: Tensor) -> Tensor:
    height, width = grid.shape[-2:]
    scaled = boxes.float() * torch.tensor([width, height] * 2, device=boxes.device)
    # RoIAlign takes no sample in a box without area.
    return torch.cat([scaled[:, :2], scaled[:, 2:].maximum(scaled[:, :2] + 1e-3)], 1)


def _blank(picture: Tensor, boxes: Tensor) -> None:
    scaled = _scaled(boxes, picture)
    for x1, y1, x2, y2 in torch.cat([scaled[:, :2].floor(), scaled[:, 2:].ceil()], 1).long():
        picture[:, y1:y2, x1:x2] = 0
