"""Token classification (Kern, section 2.3)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.backbones.network import Backbone
from cutline.backbones.objectives.head import Head
from cutline.backbones.text_head import HeadSpec
from cutline.backbones.vocabulary import FIRST_PIECE
from cutline.learn.objective import Batch


class TokenClassification(nn.Linear, Head):
    """Predict the caption's set of tokens from the pooled features.

    VirTex takes one softmax. The thesis has it multi-label, which is a sigmoid for each token.
    """

    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__(backbone.pooled_width, spec.vocab_size)
        self._is_multi_label = spec.multi_label
        if spec.multi_label:  # Each starts as rare, which the first steps would else go to learn.
            nn.init.constant_(self.bias, -math.log(spec.vocab_size))

    def losses(self, grid: Tensor, pooled: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Compute the loss per picture, divided by its token count so both forms have one scale."""
        logits = self(pooled).float()  # (B, V)
        present = torch.zeros_like(logits).scatter_(1, batch["tokens"], 1.0)
        present[:, :FIRST_PIECE] = 0
        if self._is_multi_label:
            each = F.binary_cross_entropy_with_logits(logits, present, reduction="none")
        else:
            each = -logits.log_softmax(-1) * present
        return {"tokens": (each.sum(1) / present.sum(1).clamp(min=1)).mean()}

    def terms(self, batch: Batch) -> dict[str, int]:
        return {"tokens": len(batch["tokens"])}
