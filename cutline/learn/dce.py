"""The head and loss of Dynamic Contexts Enhanced pretraining (Ma et al., section III.C)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class DceSpec:
    """The settings of the DCE loss, as stored with a model."""

    temperature: float = 0.07
    weight: float = 1.0
    denominator: str = "all"


class DceHead(nn.Module):
    """The two-layer projection head of DCE, whose outputs have unit length."""

    def __init__(self, inputs: int, width: int, spec: DceSpec) -> None:
        super().__init__()
        self.spec = spec
        self.layers = nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, states: Tensor) -> Tensor:
        return F.normalize(self.layers(states).float(), dim=-1)

    def losses(self, vectors: Tensor, pictures: Tensor) -> dict[str, Tensor]:
        return {"dce": self.spec.weight * dce_loss(vectors, pictures, self.spec)}


def dce_loss(vectors: Tensor, pictures: Tensor, spec: DceSpec) -> Tensor:
    """Compute the DCE loss (Eq. 7), as a mean over anchors.

    Pictures can share a nearest neighbour, so a repeat of either picture of a pair is never that
    pair's negative. What the denominator sums over is a choice:

    - `all`: the N positives, as the paper's text has it. The loss is then a cross-entropy.
    - `negatives`: the same without the pair's own positive.
    - `literal`: the N anchors, the pair's own among them, as the equation is printed.

    Args:
        vectors: (2N, H) of unit length: the anchors, then the positive of each.
        pictures: (2N,) the number of each row's picture.
    """
    (anchors, positives), (anchor_ids, positive_ids) = vectors.float().chunk(2), pictures.chunk(2)
    others, other_ids = (
        (anchors, anchor_ids) if spec.denominator == "literal" else (positives, positive_ids)
    )
    counted = (other_ids != anchor_ids[:, None]) & (other_ids != positive_ids[:, None])  # (N, N)
    counted.fill_diagonal_(spec.denominator != "negatives")
    usable = counted.any(1)
    logits = (anchors @ others.T / spec.temperature).masked_fill(~counted, -torch.inf)
    losses = logits[usable].logsumexp(1) - (anchors * positives).sum(1)[usable] / spec.temperature
    return losses.sum() / usable.sum().clamp(min=1)
