"""Choose the device that a model runs on, and a batch size that fits it."""

import logging
import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TypeVar

import numpy as np
import torch

from cutline.core.errors import CutlineError
from cutline.core.ranks import Arrays

log = logging.getLogger(__name__)

Item = TypeVar("Item")

SINGLE_THREADED = {"mps"}  # torch crashes if two threads use such a device at once
_DEVICE_LOCK = threading.RLock()


def pick_device(name: str = "auto") -> torch.device:
    """Return the named device. `auto` prefers CUDA, then Apple's GPU, then the CPU."""
    present = {
        "cuda": torch.cuda.is_available() and (name == "cuda" or _has_kernels()),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind, is_present in present.items() if is_present)
    if not present[name]:
        raise CutlineError(f"CUTLINE_DEVICE is '{name}', but torch finds no such device")
    return torch.device(name)


@cache
def _has_kernels() -> bool:
    """Tell whether this build of torch supports the card, since it detects older ones too."""
    built = [
        int(match[1]) for a in torch.cuda.get_arch_list() if (match := re.match(r"sm_(\d+)", a))
    ]
    major, minor = torch.cuda.get_device_capability()
    if too_old := bool(built) and 10 * major + minor < min(built):
        log.warning("this torch needs a card of sm_%d or later, so the CPU is used", min(built))
    return not too_old


def exclusive(device: torch.device) -> AbstractContextManager[object]:
    """Make other threads wait while this one uses a device that can serve only one."""
    return _DEVICE_LOCK if device.type in SINGLE_THREADED else nullcontext()


def is_out_of_memory(error: RuntimeError) -> bool:
    """Tell whether an error means that the device ran out of memory.

    CUDA raises an error of a special type, but Apple's GPU raises a plain RuntimeError.
    """
    said = ("MPS backend out of memory", "Invalid buffer size")
    return isinstance(error, torch.OutOfMemoryError) or str(error).startswith(said)


def in_fitting_batches(encode: Callable[[list[Item]], Arrays]) -> Callable[[list[Item]], Arrays]:
    """Wrap `encode`, so that a batch which exhausts the device is halved, and later ones too."""
    limit: int | None = None

    def fitted(batch: list[Item]) -> Arrays:
        nonlocal limit
        while True:
            size = min(limit or len(batch), len(batch))
            try:
                parts = [encode(batch[at : at + size]) for at in range(0, len(batch), size)]
                return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            if size == 1:
                raise CutlineError(
                    "the device runs out of memory on one input; set CUTLINE_DEVICE=cpu, or "
                    "choose a smaller model"
                )
            limit = size // 2
            log.warning("the device ran out of memory, so it goes on in batches of %d", limit)

    return fitted


def pictures_at_once(image_size: int) -> int:
    """Return the batch size that has as many pixels as 32 pictures of 224 px.

    A ResNet-50 trains on such a batch in about 4 GB.
    """
    return max(2, 32 * 224**2 // image_size**2)


def keep_channels_first(model: torch.nn.Module) -> None:
    """Force the channels-first layout, as BatchNorm on MPS has had wrong gradients otherwise."""
    model.to(memory_format=torch.contiguous_format)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
