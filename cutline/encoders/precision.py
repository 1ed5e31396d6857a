"""The quickest number format in which a tower keeps its vectors on this processor."""

import copy
import logging
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from cutline.encoders.int8 import Int8Block
from cutline.encoders.towers import Tower
from cutline.learn.frozen import frozen

log = logging.getLogger(__name__)

Precision = Literal["int8", "int7", "bfloat16", "float32"]
Network = TypeVar("Network", bound=nn.Module)

CHECKED = 4  # inputs
MIN_COSINE = 0.997  # their mean, with float32; so few scatter around the 0.998 that is meant
MIN_WIDTH = 256  # a narrower tower's time is not in its products


def offered(tower: Tower, device: torch.device) -> Precision:
    if tower.width < MIN_WIDTH:
        return "float32"
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    vectors = torch.backends.cpu.get_cpu_capability()
    if device.type != "cpu" or not vectors.startswith("AVX") or not torch.backends.mkldnn.enabled:
        return "float32"
    has = torch.cpu.get_capabilities()
    return "int8" if has["avx512_vnni" if vectors == "AVX512" else "avx_vnni"] else "int7"


def converted(network: Network, tower: Tower, precision: Precision) -> Network:
    """A copy that shares its weights, but for the blocks of `tower`, which is a part of it."""
    if precision == "float32":
        return network
    swaps: dict[int, Any] = {id(t): t for t in chain(network.parameters(), network.buffers())}
    for block in tower.blocks:
        is_integer, bits = precision != "bfloat16", 8 if precision == "int8" else 7
        swaps[id(block)] = Int8Block(block, bits) if is_integer else _Bfloat16Block(block)
    return copy.deepcopy(network, swaps)


def keeps_vectors(tower: Tower, quick: Tower, inputs: Tensor, mask: Tensor | None = None) -> bool:
    with frozen(inputs.device):
        expected, actual = (each.run(inputs, mask).vectors for each in (tower, quick))
    cosine = float((expected * actual).sum(1).mean())
    if not (is_kept := cosine >= MIN_COSINE):
        log.info("float32 is used, as a quicker precision has a cosine of %.4f with it", cosine)
    return is_kept


def running(precision: Precision, device: torch.device) -> AbstractContextManager[None]:
    return frozen(device) if precision == "float32" else torch.no_grad()


class _Bfloat16Block(nn.Module):
    """A block whose matrix products run in bfloat16, while its output stays in float32."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, states: Tensor, mask: None, **options: bool) -> Tensor:
        with torch.autocast(states.device.type, torch.bfloat16):
            return self.block(states, mask, **options)
