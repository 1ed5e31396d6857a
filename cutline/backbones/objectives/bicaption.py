"""Bidirectional captioning (Kern, section 2.3)."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from cutline.backbones.network import Backbone
from cutline.backbones.objectives.head import Head
from cutline.backbones.text_head import HeadSpec, TextHead
from cutline.backbones.vocabulary import PAD
from cutline.learn.objective import Batch


class Captioning(TextHead, Head):
    """Predict the caption from left to right, and from right to left."""

    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__(spec, backbone.width, decoders=2)

    def losses(self, grid: Tensor, pooled: Tensor, batch: Batch) -> dict[str, Tensor]:
        cells = self.visual(grid)  # (B, R, H)
        directions = {"forward": batch["tokens"], "backward": reverse(batch["tokens"])}
        losses = {}
        for decoder, (name, tokens) in enumerate(directions.items()):
            targets = tokens[:, 1:]
            real = targets != PAD
            states = self.states_at(cells, tokens[:, :-1], real, decoder)
            losses[name] = cross_entropy(self.logits(states), targets[real])
        return losses

    def terms(self, batch: Batch) -> dict[str, int]:
        return dict.fromkeys(("forward", "backward"), int((batch["tokens"][:, 1:] != PAD).sum()))


def reverse(tokens: Tensor) -> Tensor:
    """Reverse each row of (B, T), leaving its padding on the right."""
    lengths = (tokens != PAD).sum(1, keepdim=True)
    position = torch.arange(tokens.shape[1], device=tokens.device)
    return tokens.gather(1, torch.where(position < lengths, lengths - 1 - position, position))
