"""Choose the quickest number format in which a tower's vectors still match those of float32."""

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

CHECKED = 4  # how many inputs are encoded both ways, to compare a precision with float32
MIN_COSINE = 0.997  # their least mean cosine; the aim is 0.998, but so few inputs are noisy
MIN_WIDTH = 256  # a narrower tower spends too little time in matrix products to gain


def offered(tower: Tower, device: torch.device) -> Precision:
    """Return the quickest precision that the device supports for this tower.

    "int7" is int8 with 7-bit weights, for x86 processors without the VNNI instructions.
    """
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
    """Copy a network, with the blocks of `tower`, which lies within it, in another precision.

    The copy shares all other weights. For float32, the network itself is returned.
    """
    if precision == "float32":
        return network
    # `deepcopy` takes this as its memo, and uses each value in place of a copy.
    swaps: dict[int, Any] = {id(t): t for t in chain(network.parameters(), network.buffers())}
    for block in tower.blocks:
        is_integer, bits = precision != "bfloat16", 8 if precision == "int8" else 7
        swaps[id(block)] = Int8Block(block, bits) if is_integer else _Bfloat16Block(block)
    return copy.deepcopy(network, swaps)


def keeps_vectors(tower: Tower, quick: Tower, inputs: Tensor, mask: Tensor | None = None) -> bool:
    """Tell whether the `quick` tower's vectors for these inputs are close to `tower`'s."""
    with frozen(inputs.device):
        expected, actual = (each.run(inputs, mask).vectors for each in (tower, quick))
    cosine = float((expected * actual).sum(1).mean())
    if not (is_kept := cosine >= MIN_COSINE):
        log.info("float32 is used, as a quicker precision has a cosine of %.4f with it", cosine)
    return is_kept


def running(precision: Precision, device: torch.device) -> AbstractContextManager[None]:
    """Return the inference context for a precision. Converted blocks need only `no_grad`."""
    return frozen(device) if precision == "float32" else torch.no_grad()


class _Bfloat16Block(nn.Module):
    """A block whose matrix products run in bfloat16, while its output stays in float32."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, states: Tensor, mask: None, **options: bool) -> Tensor:
        with torch.autocast(states.device.type, torch.bfloat16):
            return self.block(states, mask, **options)
