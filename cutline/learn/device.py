"""Where a model runs, and how many pictures it takes at once."""

import logging
import re
from functools import cache

import torch

from cutline.core.errors import CutlineError

log = logging.getLogger(__name__)


def pick_device(name: str = "auto") -> torch.device:
    """CUDA, else Apple's GPU, else the CPU, unless one is named."""
    present = {
        "cuda": torch.cuda.is_available() and (name == "cuda" or _has_kernels()),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind, found in present.items() if found)
    if not present[name]:
        raise CutlineError(f"CUTLINE_DEVICE is '{name}', but torch finds no such device")
    return torch.device(name)


@cache
def _has_kernels() -> bool:
    """Whether this build of torch runs on the card, which it finds however old that is."""
    built = [
        int(found[1]) for a in torch.cuda.get_arch_list() if (found := re.match(r"sm_(\d+)", a))
    ]
    major, minor = torch.cuda.get_device_capability()
    if too_old := bool(built) and 10 * major + minor < min(built):
        log.warning("this torch needs a card of sm_%d or later, so the CPU is used", min(built))
    return not too_old


def pictures_at_once(image_size: int) -> int:
    """As many pixels as 32 pictures of 224, on which a ResNet-50 trains in about 4 GB."""
    return max(2, 32 * 224**2 // image_size**2)


def keep_channels_first(model: torch.nn.Module) -> None:
    """For MPS, where BatchNorm has had wrong gradients for tensors with their channels last."""
    model.to(memory_format=torch.contiguous_format)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
