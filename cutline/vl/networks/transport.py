"""Optimal transport between words and regions, by IPOT (Xie et al.), as UNITER's WRA uses it."""

import torch
import torch.nn.functional as F
from torch import Tensor


@torch.no_grad()
def ipot(cost: Tensor, rows: Tensor, columns: Tensor, beta: float = 0.5, steps: int = 50) -> Tensor:
    """Compute the transport plan between uniform masses on `rows` and on `columns`.

    Args:
        cost: (B, M, N).
        rows: (B, M) which rows are not padding.
        columns: (B, N) the same for columns.
    """
    plan = (rows[:, :, None] & columns[:, None]).to(cost.dtype)
    kernel = (-cost / beta).exp() * plan
    rows, columns = rows[:, :, None], columns[:, None]
    m, n = rows.sum(1, keepdim=True), columns.sum(2, keepdim=True)
    sigma = rows / m
    for _ in range(steps):
        q = kernel * plan
        # Padding has no mass, and the 1 added there keeps the division finite.
        delta = 1 / (n * (q * sigma).sum(1, keepdim=True) + ~columns)  # (B, 1, N)
        sigma = 1 / (m * (q * delta).sum(2, keepdim=True) + ~rows)  # (B, M, 1)
        plan = sigma * q * delta
    return plan


def transport_distance(
    words: Tensor, regions: Tensor, is_word: Tensor, is_region: Tensor
) -> Tensor:
    """Return (B,) transport distances under the cosine cost. Only the cost gets a gradient."""
    with torch.autocast(words.device.type, enabled=False):
        cost = 1 - F.normalize(words.float(), dim=-1) @ F.normalize(regions.float(), dim=-1).mT
        return (cost * ipot(cost, is_word, is_region)).sum((1, 2))
