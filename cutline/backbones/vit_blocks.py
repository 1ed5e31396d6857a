"""Read features from several blocks of a ViT for an adapter, as early blocks keep texture."""

from collections.abc import Sequence
from typing import Any

import torch
from timm.models import VisionTransformer
from torch import Tensor

from cutline.core.errors import CutlineError


def require_blocks(net: Any, blocks: Sequence[int]) -> None:
    if not isinstance(net, VisionTransformer):
        raise CutlineError("adapter.blocks needs a ViT; set it to []")
    if max(blocks) > len(net.blocks):
        raise CutlineError(
            f"adapter.blocks has {max(blocks)}, but the network has {len(net.blocks)} blocks"
        )


def summaries(net: Any, x: Tensor, blocks: Sequence[int]) -> Tensor:
    """Map (B, 3, S, S) to the pooled features, followed by the mean patch of each block.

    Blocks are numbered from 1, and pass through the network's final norm.
    """
    tokens, grids = net.forward_intermediates(x, [block - 1 for block in blocks], norm=True)
    return torch.cat([net.forward_head(tokens), *(grid.mean((2, 3)) for grid in grids)], 1)
