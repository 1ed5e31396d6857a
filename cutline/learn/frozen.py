"""Run a network that is not being trained."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_HAS_BOTH = torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


class _LinearByOneDnn(TorchFunctionMode):
    """torch gives linear layers to MKL, which on AMD's processors runs at half oneDNN's rate."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and len(args) == 3 and _is_worth_it(*args[:2]):
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return func(*args, **(kwargs or {}))


def _is_worth_it(x: Tensor, weight: Tensor) -> bool:
    """Tokens only. oneDNN builds a kernel for each new shape, which a few rows do not repay."""
    return x.dim() > 2 and x.dtype == weight.dtype == torch.float32 and weight.numel() >= 1 << 16


@contextmanager
def frozen(device: torch.device) -> Iterator[None]:
    with (
        torch.no_grad(),
        _LinearByOneDnn() if _HAS_BOTH and device.type == "cpu" else nullcontext(),
    ):
        yield
