"""Run a network that is not being trained."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_HAS_MKL_AND_ONEDNN = torch.backends.mkl.is_available() and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)


class _LinearByOneDnn(TorchFunctionMode):
    """Routes linear layers to oneDNN, since MKL, torch's default, is half as fast on AMD CPUs."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and len(args) == 3 and _onednn_is_faster(*args[:2]):
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return func(*args, **(kwargs or {}))


def _onednn_is_faster(x: Tensor, weight: Tensor) -> bool:
    """Tell whether this is a large layer on token sequences.

    oneDNN builds a kernel for each new shape, which does not pay off for a few rows.
    """
    return x.dim() > 2 and x.dtype == weight.dtype == torch.float32 and weight.numel() >= 1 << 16


@contextmanager
def frozen(device: torch.device) -> Iterator[None]:
    """Run without gradients and, on the CPU, with the faster kernel for linear layers."""
    with (
        torch.no_grad(),
        _LinearByOneDnn() if _HAS_MKL_AND_ONEDNN and device.type == "cpu" else nullcontext(),
    ):
        yield
