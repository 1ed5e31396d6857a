"""SimCLR (Chen et al.), which is Kern's baseline with no captions (section 2.6.2)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH = 128


class Projection(nn.Sequential):
    def __init__(self, inputs: int) -> None:
        super().__init__(nn.Linear(inputs, inputs), nn.ReLU(), nn.Linear(inputs, WIDTH))

    def forward(self, pooled: Tensor) -> Tensor:
        return F.normalize(super().forward(pooled).float(), dim=-1)


def simclr_loss(vectors: Tensor, pictures: Tensor, temperature: float) -> Tensor:
    """NT-Xent: each view picks its twin from all other views, bar further ones of its own picture.

    Args:
        vectors: (2N, H) of unit length: a view of each picture, and then a second.
        pictures: (2N,) the number of each row's picture.
    """
    rows = torch.arange(len(vectors), device=vectors.device)
    twins = rows.roll(len(vectors) // 2)
    barred = (pictures[:, None] == pictures) & (twins[:, None] != rows)
    return F.cross_entropy(
        (vectors @ vectors.T / temperature).masked_fill(barred, -torch.inf), twins
    )
