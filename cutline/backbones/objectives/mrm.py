"""Masked region modelling, the visual loss that Kern leaves to future work (section 4.2.3).

The target is the pixels. A backbone that is being trained could make its own features constant.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.backbones.network import Backbone
from cutline.backbones.objectives.head import Head
from cutline.backbones.text_head import HeadSpec
from cutline.backbones.vocabulary import PAD
from cutline.learn.objective import Batch

SIDE = 4  # regions
DETAIL = 8  # pixels a side, to which a region is shrunk


class MaskedRegionModelling(Head):
    """The head that reconstructs masked regions from the rest of the picture and its caption.

    The batch's `hidden`, (B, R), marks the masked regions.
    """

    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__()
        self.visual = nn.Linear(backbone.width, spec.width)
        self.places = nn.Embedding(SIDE**2, spec.width)
        self.words = nn.Embedding(spec.vocab_size, spec.width, padding_idx=PAD)
        self.positions = nn.Embedding(spec.max_tokens, spec.width)
        layer = nn.TransformerDecoderLayer(
            spec.width, spec.heads, 4 * spec.width, spec.dropout, "gelu", batch_first=True
        )
        self.decoder = nn.TransformerDecoder(layer, spec.layers)
        self.draw = nn.Linear(spec.width, 3 * DETAIL**2)

    @staticmethod
    def targets(
        rows: Sequence[list[int]], rngs: Sequence[np.random.Generator], share: float, vocab: int
    ) -> Batch:
        count = math.ceil(round(share * SIDE**2, 9))
        return {"hidden": torch.tensor(np.stack([r.permutation(SIDE**2) < count for r in rngs]))}

    def modified_images(self, batch: Batch) -> Tensor:
        images = batch["images"]
        cells = torch.arange(images.shape[1], device=images.device) * SIDE // images.shape[1]
        return images.masked_fill(batch["hidden"][:, SIDE * cells[:, None] + cells, None], 128)

    def losses(self, grid: Tensor, pooled: Tensor, batch: Batch) -> dict[str, Tensor]:
        side, tokens, hidden = math.isqrt(grid.shape[1]), batch["tokens"], batch["hidden"]
        cells = F.adaptive_avg_pool2d(grid.mT.unflatten(2, (side, side)), SIDE).flatten(2).mT
        states = self.decoder(
            self.visual(cells) + self.places.weight,
            self.words(tokens) + self.positions.weight[: tokens.shape[1]],
            memory_key_padding_mask=tokens == PAD,
        )  # (B, R, H)
        return {
            "mrm": F.mse_loss(self.draw(states[hidden]).float(), regions(batch["images"])[hidden])
        }

    def terms(self, batch: Batch) -> dict[str, int]:
        return {"mrm": int(batch["hidden"].sum())}


def regions(images: Tensor) -> Tensor:
    """Shrink each region of (B, S, S, 3) bytes, giving (B, R, 3 * DETAIL**2) from -2 to 2."""
    small = F.adaptive_avg_pool2d(images.permute(0, 3, 1, 2) / 64 - 2, SIDE * DETAIL)
    return F.unfold(small, DETAIL, stride=DETAIL).mT
