"""Save and load a module's tensors as safetensors."""

from pathlib import Path

import safetensors.torch
from torch import Tensor, nn

from cutline.core.errors import CutlineError

WEIGHTS = "model.safetensors"


def portable_state(module: nn.Module, prefix: str = "") -> dict[str, Tensor]:
    """Return a module's state as contiguous CPU tensors, as safetensors requires."""
    return {key: t.cpu().contiguous() for key, t in module.state_dict(prefix=prefix).items()}


def save_state(module: nn.Module, file: Path, prefix: str = "") -> None:
    # Not save_file, which makes a file that only its owner can read.
    file.write_bytes(safetensors.torch.save(portable_state(module, prefix)))


def load_state(module: nn.Module, file: Path, prefix: str = "") -> None:
    try:
        state = safetensors.torch.load_file(file)
        module.load_state_dict(
            {key.removeprefix(prefix): t for key, t in state.items() if key.startswith(prefix)}
        )
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise CutlineError(f"{file}: missing or damaged ({error!s:.200})") from None


def linear_layer(weight: Tensor, bias: Tensor) -> nn.Linear:
    """Build a linear layer from a given weight and bias."""
    layer = nn.utils.skip_init(nn.Linear, weight.shape[1], len(weight))  # so it draws no numbers
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer
