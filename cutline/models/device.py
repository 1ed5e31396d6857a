"""Where a model runs, and how many pictures it takes at once."""

import torch

from cutline.errors import CutlineError


def pick_device(name: str = "auto") -> torch.device:
    """CUDA, else Apple's GPU, else the CPU, unless one is named."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind, found in present.items() if found)
    if not present[name]:
        raise CutlineError(f"CUTLINE_DEVICE is '{name}', but torch finds no such device")
    return torch.device(name)


def pictures_at_once(image_size: int) -> int:
    """As many pixels as 32 pictures of 224, on which a ResNet-50 trains in about 4 GB."""
    return max(2, 32 * 224**2 // image_size**2)
