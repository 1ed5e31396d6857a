"""The one train loop. It owns optimisation and checkpoints, and knows no task.

A run is a function of its step number: `batches[step]` must always be the same batch, and
torch's generators are seeded afresh for each step. So a checkpoint holds no random state, and
a resumed run repeats an unbroken one. Ranks share out each batch, so their number changes
neither the batches nor the checkpoints.
"""

import logging
import math
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils.data import DataLoader

from cutline.core import ranks
from cutline.core.errors import CutlineError
from cutline.learn.checkpoint import Progress, load_checkpoint, save_checkpoint
from cutline.learn.objective import Objective, Step
from cutline.learn.optimizer import Group, Optimizer, Recipe, rate_factor
from cutline.learn.runner import Runner, mean_losses
from cutline.learn.sharding import ShardedBatches, batches_in

log = logging.getLogger(__name__)

CURVE_POINTS = 200
_PREFETCH_BATCHES = 4  # batches that each loader makes in advance
_SHARED_MEMORY = Path("/dev/shm")


class Batches(Protocol):
    """A sequence of training steps, in which the same index always gives the same data."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Step: ...


@dataclass(frozen=True)
class Hardware:
    """The machine-dependent settings of a run: its device, micro-batch size and loaders."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    micro_batch: int | None = None  # None means the whole batch
    workers: int = 0
    checkpoint_seconds: float = 60
    compile: bool = False
    decode_on_device: bool = False


@dataclass(frozen=True)
class Validation:
    """The validation batches, and the steps at which they are evaluated."""

    batches: Batches
    steps: Collection[int]


class Callback:
    """The base class of training hooks. Steps after the last checkpoint recur on resuming."""

    on_every_rank = False  # or only on the first

    def start(self, progress: Progress) -> None:
        """Called before this process's first update."""

    def step(self, step: int, loss: float, examples: int) -> None:
        """Called after update number `step`, counted from 1, and before its checkpoint."""

    def log(self, step: int, values: dict[str, float]) -> None:
        """Called when losses are added to the history."""

    def close(self) -> None:
        """Called when the loop ends, for whatever reason."""


def evenly_spaced(count: int, steps: int) -> list[int]:
    """Return up to `count` evenly spaced step numbers, of which the last is `steps`."""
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
    if hardware.compile:
        model.compile_parts()
    runner = Runner(model, hardware.device, hardware.micro_batch)
    optimizer = Optimizer(groups, recipe)
    progress = load_checkpoint(checkpoint, model, optimizer) if checkpoint else Progress()
    if progress.step:
        log.info("resuming from step %d of %d", progress.step, recipe.steps)
    logged = set(evenly_spaced(CURVE_POINTS, recipe.steps))
    saved_at = time.monotonic()
    callbacks = [each for each in callbacks if each.on_every_rank or ranks.is_first()]
    try:
        for callback in callbacks:
            callback.start(progress)
        for batch in _load(batches, range(progress.step, recipe.steps), hardware):
            seed = np.random.SeedSequence([recipe.seed, progress.step]).generate_state(1)[0]
            torch.manual_seed(int(seed) + ranks.rank())
            losses, examples = runner.backward(batch, optimizer)
            norm = runner.clip(optimizer, recipe.clip)
            _require_finite(losses | {"gradient": norm}, progress.step + 1)
            optimizer.step(progress.step)
            progress.step += 1
            step = progress.step

            progress.unlogged.append(losses)
            point: dict[str, float] = {}
            if step in logged:
                point |= _logged_losses(
                    "train", mean_losses((each, 1) for each in progress.unlogged)
                )
                point["rate_factor"] = rate_factor(step - 1, recipe)
                progress.unlogged = []
            if validation and step in validation.steps:
                point |= _logged_losses("val", runner.evaluate(_rank_batches(validation.batches)))
                _require_finite(point, step)
            if point:
                progress.history.append((step, point))
            for callback in callbacks:
                if point:
                    callback.log(step, point)
                callback.step(step, sum(losses.values()), examples)

            due = time.monotonic() - saved_at >= hardware.checkpoint_seconds
            if checkpoint and ranks.is_first() and (due or step == recipe.steps):
                save_checkpoint(checkpoint, model, optimizer, progress)
                saved_at = time.monotonic()
    finally:
        for callback in callbacks:
            callback.close()
    ranks.wait()  # until the first rank has written the checkpoint
    return progress


def _load(batches: Batches, steps: range, hardware: Hardware) -> Iterable[Step]:
    shares: Any = ShardedBatches(batches)
    workers = hardware.workers
    if workers and steps and _SHARED_MEMORY.is_dir():
        # Workers hand batches over in shared memory, of which Docker gives a container 64 MB.
        size = sum(t.nbytes for batch in batches_in(shares[steps[0]]) for t in batch.values())
        free_bytes = shutil.disk_usage(_SHARED_MEMORY).free // (2 * ranks.size())
        workers = min(workers, free_bytes // max(1, size * (_PREFETCH_BATCHES + 1)))
        if workers < hardware.workers:
            log.warning("/dev/shm has room for %d loaders; in Docker, raise --shm-size", workers)
    return DataLoader(
        shares,
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        prefetch_factor=_PREFETCH_BATCHES if workers else None,
        pin_memory=hardware.device.type == "cuda",
    )


def _rank_batches(batches: Batches) -> Iterator[Step]:
    return (batches[index] for index in range(ranks.rank(), len(batches), ranks.size()))


def _logged_losses(split: str, losses: dict[str, float]) -> dict[str, float]:
    return {f"{split}/loss": sum(losses.values())} | {f"{split}/{k}": v for k, v in losses.items()}


def _require_finite(values: dict[str, float], step: int) -> None:
    for name, value in values.items():
        if not math.isfinite(value):
            what = "the loss's gradient" if name == "gradient" else f"the loss '{name}'"
            raise CutlineError(
                f"training stopped at step {step}: {what} is not finite ({value}); "
                "lower the learning rates, lengthen the warm-up or set clip"
            )
