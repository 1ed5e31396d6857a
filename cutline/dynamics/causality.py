"""The causality of two events, f(a, b) = a W bᵀ (Ma et al., Eq. 2 and section III.B)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.learn.objective import NO_NEGATIVES, Batch, Objective


class CausalityModel(Objective):
    """Learns the matrix W. It starts as the identity, which is plain sentence similarity."""

    def __init__(self, width: int, temperature: float, reversed_negative: bool) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.eye(width))
        self._temperature, self._reversed_negative = temperature, reversed_negative

    def embed(self, batch: Batch) -> Tensor:
        """Return (B, 2H + 1) rows: a W, then b, then the score of the reversed pair."""
        earlier, later = batch["earlier"], batch["later"]  # (B, H)
        backwards = (later @ self.w * earlier).sum(1, keepdim=True)
        return torch.cat([earlier @ self.w, later, backwards], 1)

    def contrast(self, vectors: Tensor, keys: Batch) -> dict[str, Tensor]:
        """Compute the symmetric in-batch contrastive loss.

        Beyond the paper, a pair in the wrong order can be one more negative.
        """
        causes, later, backwards = vectors.float().split(len(self.w), 1)
        labels = torch.arange(len(vectors), device=vectors.device)
        logits = causes @ later.T / self._temperature  # (B, B)
        logits = logits.masked_fill(keys[NO_NEGATIVES] & (labels[:, None] != labels), -torch.inf)
        sides = [logits, logits.T]
        if self._reversed_negative:
            backwards = backwards / self._temperature
            sides = [torch.cat([side, backwards], 1) for side in sides]  # (B, B + 1)
        return {
            "causality": (F.cross_entropy(sides[0], labels) + F.cross_entropy(sides[1], labels)) / 2
        }
