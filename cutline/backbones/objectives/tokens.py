"""Token classification (Kern, section 2.3)."""

import torch
from torch import Tensor, nn

from cutline.backbones.network import Backbone
from cutline.backbones.objectives.head import Head
from cutline.backbones.text_head import HeadSpec
from cutline.backbones.vocabulary import FIRST_PIECE
from cutline.learn.objective import Batch


class TokenClassification(nn.Linear, Head):
    """Predict the caption's set of tokens from the pooled features, under one softmax."""

    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__(backbone.pooled_width, spec.vocab_size)

    def losses(self, grid: Tensor, pooled: Tensor, batch: Batch) -> dict[str, Tensor]:
        log_p = self(pooled).float().log_softmax(-1)  # (B, V)
        present = torch.zeros_like(log_p).scatter_(1, batch["tokens"], 1.0)
        present[:, :FIRST_PIECE] = 0
        return {"tokens": -((log_p * present).sum(1) / present.sum(1).clamp(min=1)).mean()}

    def terms(self, batch: Batch) -> dict[str, int]:
        return {"tokens": len(batch["tokens"])}
