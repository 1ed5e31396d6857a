"""The causality of two events, f(a, b) = a W bᵀ (Ma et al., Eq. 2 and section III.B)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.models.objective import Batch, Objective


class Causality(Objective):
    """W starts as the identity, which ranks as plain sentence similarity does."""

    def __init__(self, width: int, temperature: float, reversed_negative: bool) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.eye(width))
        self._temperature, self._reversed_negative = temperature, reversed_negative

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """In-batch contrast, both ways. `false` (B, B) marks crossed pairs that are no negatives.

        Beyond the paper, a pair in the wrong order can be one more negative.
        """
        earlier, later = batch["earlier"], batch["later"]  # (B, H)
        own = torch.arange(len(earlier), device=earlier.device)
        logits = earlier @ self.w @ later.T / self._temperature  # (B, B)
        logits = logits.masked_fill(batch["false"] & (own[:, None] != own), -torch.inf)
        sides = [logits, logits.T]
        if self._reversed_negative:
            backwards = (later @ self.w * earlier).sum(1, keepdim=True) / self._temperature
            sides = [torch.cat([side, backwards], 1) for side in sides]  # (B, B + 1)
        return {"causality": (F.cross_entropy(sides[0], own) + F.cross_entropy(sides[1], own)) / 2}
