"""What pretraining asks of an objective that reads a caption's tokens."""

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
    """It is built as `Head(backbone, spec)`. Batches hold `tokens`, (B, T) padded on the right."""

    @staticmethod
    def targets(
        rows: Sequence[list[int]], rngs: Sequence[np.random.Generator], share: float, vocab: int
    ) -> Batch:
        """Any further tensors of a batch, from each caption's tokens and its own generator."""
        return {}

    def shown(self, batch: Batch) -> Tensor | None:
        """The pictures for a pass of its own through the backbone, if it changes them."""
        return None

    def losses(self, grid: Tensor, pooled: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Named means, from the backbone's (B, R, C) grid and its (B, C) pooled features."""
        raise NotImplementedError

    def terms(self, batch: Batch) -> dict[str, int]:
        """How many terms each of those means covers."""
        raise NotImplementedError


def heads_of(objectives: Collection[str]) -> dict[str, Any]:
    """The classes of those that have a head."""
    kinds = OBJECTIVES.items()
    return {name: resolve_name(k.head) for name, k in kinds if k.head and name in objectives}


def pad(rows: Sequence[Sequence[int]]) -> torch.Tensor:
    """(B, T), where T is the longest row's length."""
    length = max(map(len, rows))
    return torch.tensor([[*row, *[PAD] * (length - len(row))] for row in rows])
