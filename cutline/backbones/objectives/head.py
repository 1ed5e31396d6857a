"""The interface of the pretraining heads that read a caption's tokens."""

from collections.abc import Collection, Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cutline.backbones.objectives.kinds import OBJECTIVES
from cutline.backbones.vocabulary import PAD
from cutline.learn.objective import Batch


class Head(nn.Module):
    """The base class of token-reading heads, which are built as `Head(backbone, spec)`.

    Batches hold `tokens`, (B, T) padded on the right.
    """

    @staticmethod
    def targets(
        rows: Sequence[list[int]], rngs: Sequence[np.random.Generator], share: float, vocab: int
    ) -> Batch:
        """Return any further tensors that the head needs, drawn with each caption's generator."""
        return {}

    def modified_images(self, batch: Batch) -> Tensor | None:
        """Return altered pictures that need a separate backbone pass, or None if there are none."""
        return None

    def losses(self, grid: Tensor, pooled: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Compute named mean losses from the (B, R, C) grid and the (B, C) pooled features."""
        raise NotImplementedError

    def terms(self, batch: Batch) -> dict[str, int]:
        """Count the terms that each of the losses averages over."""
        raise NotImplementedError


def heads_of(objectives: Collection[str]) -> dict[str, Any]:
    """Return the head class of each of these objectives that has a head."""
    kinds = OBJECTIVES.items()
    return {name: resolve_name(k.head) for name, k in kinds if k.head and name in objectives}


def pad(rows: Sequence[Sequence[int]]) -> torch.Tensor:
    """Pad rows of tokens on the right to (B, T), where T is the longest row's length."""
    length = max(map(len, rows))
    return torch.tensor([[*row, *[PAD] * (length - len(row))] for row in rows])
