"""SimCLR (Chen et al.), which is Kern's baseline with no captions (section 2.6.2)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH = 128


class ProjectionHead(nn.Sequential):
    """SimCLR's two-layer projection head, whose outputs have unit length."""

    def __init__(self, inputs: int) -> None:
        super().__init__(nn.Linear(inputs, inputs), nn.ReLU(), nn.Linear(inputs, WIDTH))

    def forward(self, pooled: Tensor) -> Tensor:
        return F.normalize(super().forward(pooled).float(), dim=-1)


def simclr_loss(vectors: Tensor, pictures: Tensor, temperature: float) -> Tensor:
    """Compute the NT-Xent loss, in which each view must pick out its positive among all views.

    Further views of the same picture are not used as negatives.

    Args:
        vectors: (2N, H) of unit length: a view of each picture, and then a second.
        pictures: (2N,) the number of each row's picture.
    """
    rows = torch.arange(len(vectors), device=vectors.device)
    positives = rows.roll(len(vectors) // 2)
    excluded = (pictures[:, None] == pictures) & (positives[:, None] != rows)
    return F.cross_entropy(
        (vectors @ vectors.T / temperature).masked_fill(excluded, -torch.inf), positives
    )
