"""The one train loop. It owns optimisation and checkpoints, and knows no task.

A run is a function of its step number: `batches[step]` must always be the same batch, and
torch's generators are seeded afresh for each step. So a checkpoint holds no random state, and
a resumed run repeats an unbroken one.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

from cutline.errors import CutlineError
from cutline.models.objective import Batch, Objective
from cutline.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from cutline.training.optimizer import Group, Optimizer, Recipe, rate_factor

log = logging.getLogger(__name__)

CURVE_POINTS = 200


class Batches(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Batch: ...


@dataclass(frozen=True)
class Hardware:
    """How to fit a run to a machine."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    micro_batch: int | None = None  # the whole batch
    workers: int = 0
    checkpoint_seconds: float = 60


@dataclass(frozen=True)
class Validation:
    batches: Batches
    steps: Collection[int]


class Callback:
    """Watches a run. Work done after the last checkpoint is seen again on resuming."""

    def start(self, progress: Progress) -> None:
        """Before the first update of this process."""

    def step(self, step: int, loss: float, examples: int) -> None:
        """After update number `step`, from 1, and before its checkpoint."""

    def log(self, step: int, values: dict[str, float]) -> None:
        """When a point joins the history."""

    def close(self) -> None:
        """When the loop ends, for whatever reason."""


def evenly_spaced(count: int, steps: int) -> list[int]:
    """Up to `count` step numbers that end with the last."""
    return sorted({math.ceil(steps * (index + 1) / count) for index in range(count)})


def train(
    model: Objective,
    groups: Sequence[Group],
    batches: Batches,
    recipe: Recipe,
    hardware: Hardware,
    *,
    checkpoint: Path | None = None,
    validation: Validation | None = None,
    callbacks: Sequence[Callback] = (),
) -> Progress:
    """Train `model` in place, going on from `checkpoint` if that file exists."""
    runner = _Runner(model, hardware)
    optimizer = Optimizer(groups, recipe)
    progress = load_checkpoint(checkpoint, model, optimizer) if checkpoint else Progress()
    if progress.step:
        log.info("resuming from step %d of %d", progress.step, recipe.steps)
    logged = set(evenly_spaced(CURVE_POINTS, recipe.steps))
    saved_at = time.monotonic()
    try:
        for callback in callbacks:
            callback.start(progress)
        for batch in _load(batches, range(progress.step, recipe.steps), hardware):
            seed = np.random.SeedSequence([recipe.seed, progress.step]).generate_state(1)[0]
            torch.manual_seed(int(seed))
            losses = runner.backward(batch, optimizer)
            norm = runner.clip(optimizer, recipe.clip)
            _require_finite(losses | {"gradient": norm}, progress.step + 1)
            optimizer.step(progress.step)
            progress.step += 1
            step = progress.step

            progress.unlogged.append(losses)
            point: dict[str, float] = {}
            if step in logged:
                point |= _named("train", _mean((each, 1) for each in progress.unlogged))
                point["rate_factor"] = rate_factor(step - 1, recipe)
                progress.unlogged = []
            if validation and step in validation.steps:
                point |= _named("val", runner.evaluate(validation.batches))
                _require_finite(point, step)
            if point:
                progress.history.append((step, point))
            for callback in callbacks:
                if point:
                    callback.log(step, point)
                callback.step(step, sum(losses.values()), _size(batch))

            due = time.monotonic() - saved_at >= hardware.checkpoint_seconds
            if checkpoint and (due or step == recipe.steps):
                save_checkpoint(checkpoint, model, optimizer, progress)
                saved_at = time.monotonic()
    finally:
        for callback in callbacks:
            callback.close()
    return progress


class _Runner:
    """Passes batches through the model in pieces that fit the device."""

    def __init__(self, model: Objective, hardware: Hardware) -> None:
        kind = hardware.device.type
        bf16 = kind == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self._accelerator = Accelerator(cpu=kind == "cpu", mixed_precision="bf16" if bf16 else "no")
        self._model = model.to(self._accelerator.device)
        self._micro_batch = hardware.micro_batch

    def backward(self, batch: Batch, optimizer: Optimizer) -> dict[str, float]:
        """Leave the whole batch's gradient on the parameters, and return its losses."""
        self._model.train()
        while True:
            optimizer.zero_grad()
            try:
                return self._run(batch)
            except torch.OutOfMemoryError:
                self._micro_batch = math.ceil(min(self._micro_batch or math.inf, _size(batch)) / 2)
                if self._micro_batch < 2:
                    raise CutlineError(
                        "the device runs out of memory on two examples; "
                        "lower image_size or choose a smaller model"
                    ) from None
            log.warning("out of memory: going on in micro-batches of %d", self._micro_batch)

    def clip(self, optimizer: Optimizer, limit: float | None) -> float:
        """Clip the gradient, and return its norm from before."""
        return float(self._accelerator.clip_grad_norm_(optimizer.parameters, limit or math.inf))

    @torch.no_grad()
    def evaluate(self, batches: Batches) -> dict[str, float]:
        self._model.eval()
        each = (batches[index] for index in range(len(batches)))
        return _mean((self._run(batch), self._model.terms(batch)) for batch in each)

    def _run(self, batch: Batch) -> dict[str, float]:
        total = max(1, self._model.terms(batch))
        sums: dict[str, Any] = Counter()
        for piece in _split(batch, self._micro_batch):
            weight = self._model.terms(piece) / total
            piece = {k: t.to(self._accelerator.device, non_blocking=True) for k, t in piece.items()}
            with self._accelerator.autocast():
                losses = self._model(piece)
            if torch.is_grad_enabled():
                self._accelerator.backward(weight * sum(losses.values()))
            for name, loss in losses.items():
                sums[name] += weight * loss.detach()
        return {name: float(value) for name, value in sums.items()}


def _load(batches: Any, steps: range, hardware: Hardware) -> Iterable[Batch]:
    return DataLoader(
        batches,
        batch_size=None,
        sampler=steps,
        num_workers=hardware.workers,
        pin_memory=hardware.device.type == "cuda",
    )


def _size(batch: Batch) -> int:
    return len(next(iter(batch.values())))


def _split(batch: Batch, limit: int | None) -> Iterator[Batch]:
    """Pieces of nearly equal size. None has a single example, which BatchNorm cannot train on."""
    size = _size(batch)
    count = max(1, min(math.ceil(size / (limit or size)), size // 2))
    for pieces in zip(*(tensor.tensor_split(count) for tensor in batch.values()), strict=True):
        yield dict(zip(batch, pieces, strict=True))


def _mean(weighted: Iterable[tuple[dict[str, float], int]]) -> dict[str, float]:
    sums: dict[str, float] = {}
    weights: dict[str, int] = {}
    for losses, weight in weighted:
        for name, loss in losses.items():
            sums[name] = sums.get(name, 0.0) + weight * loss
            weights[name] = weights.get(name, 0) + weight
    return {name: total / max(1, weights[name]) for name, total in sums.items()}


def _named(split: str, losses: dict[str, float]) -> dict[str, float]:
    return {f"{split}/loss": sum(losses.values())} | {f"{split}/{k}": v for k, v in losses.items()}


def _require_finite(values: dict[str, float], step: int) -> None:
    for name, value in values.items():
        if not math.isfinite(value):
            what = "the loss's gradient" if name == "gradient" else f"the loss '{name}'"
            raise CutlineError(
                f"training stopped at step {step}: {what} is not finite ({value}); "
                "lower the learning rates, lengthen the warm-up or set clip"
            )
