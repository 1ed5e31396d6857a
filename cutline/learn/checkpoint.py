"""Save and restore a training run, in one safetensors file that is replaced atomically."""

import json
import logging
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
from torch import nn

from cutline.core.errors import CutlineError
from cutline.core.folders import FORMAT_VERSION
from cutline.learn.optimizer import Optimizer
from cutline.learn.weights_file import portable_state

log = logging.getLogger(__name__)


@dataclass
class Progress:
    """The step that a run has reached, and the losses that it has logged."""

    step: int = 0  # updates made
    history: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    unlogged: list[dict[str, float]] = field(default_factory=list)  # losses since the last point


def save_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer, progress: Progress) -> None:
    """Write the model, the optimiser and the progress to `path`, atomically."""
    tensors = portable_state(model, "model.")
    tensors |= {f"optimizer.{key}": tensor for key, tensor in optimizer.state().items()}
    metadata = {"format_version": str(FORMAT_VERSION), "progress": json.dumps(asdict(progress))}
    partial = path.with_suffix(".partial")
    try:
        safetensors.torch.save_file(tensors, partial, metadata)
    except safetensors.SafetensorError as error:
        partial.unlink(missing_ok=True)
        raise CutlineError(
            f"{path}: cannot be written ({error}); free some disk, and the next run goes on from "
            "the last checkpoint"
        ) from None
    with partial.open("r+b") as file:
        os.fsync(file.fileno())
    partial.replace(path)


def load_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer) -> Progress:
    """Restore the model and optimiser from `path`, if there is one to restore."""
    if not path.exists():
        return Progress()
    try:
        with safetensors.safe_open(path, "pt") as file:
            saved = json.loads(file.metadata()["progress"])
        tensors = safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        log.warning("%s is damaged (%s), so training starts from the beginning", path, error)
        return Progress()
    parts: dict[str, dict] = {"model": {}, "optimizer": {}}
    for key, tensor in tensors.items():
        part, _, name = key.partition(".")
        parts[part][name] = tensor
    model.load_state_dict(parts["model"])
    optimizer.load_state(parts["optimizer"])
    history = [(step, values) for step, values in saved["history"]]
    return Progress(saved["step"], history, saved["unlogged"])
