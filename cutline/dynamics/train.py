"""Learn W from pairs of events."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from cutline.dynamics.causality import CausalityModel
from cutline.dynamics.events import EventPairs
from cutline.dynamics.negatives import FalseNegatives
from cutline.dynamics.settings import CausalitySettings
from cutline.learn.hardware import fit_hardware
from cutline.learn.loop import train
from cutline.learn.objective import NO_NEGATIVES, Batch
from cutline.learn.optimizer import Group, Recipe


class EventBatches:
    """Training batches of event pairs, reshuffled each epoch and of nearly equal size."""

    def __init__(self, vectors: np.ndarray, pairs: EventPairs, settings: CausalitySettings) -> None:
        self._vectors, self._pairs, self._settings = vectors, pairs, settings
        self._negatives = FalseNegatives(pairs, len(vectors))
        self.per_epoch = math.ceil(len(pairs) / settings.batch_size)
        self._epoch, self._cuts = -1, list[np.ndarray]()

    def __len__(self) -> int:
        return self._settings.epochs * self.per_epoch

    def __getitem__(self, step: int) -> Batch:
        epoch, place = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            order = np.random.default_rng([self._settings.seed, epoch]).permutation(
                len(self._pairs)
            )
            self._epoch, self._cuts = epoch, np.array_split(order, self.per_epoch)
        pairs = self._pairs.take(self._cuts[place])
        return {
            "earlier": torch.from_numpy(self._vectors[pairs.earlier]),
            "later": torch.from_numpy(self._vectors[pairs.later]),
            NO_NEGATIVES: torch.from_numpy(self._negatives.mask(pairs, pairs)),
        }


def learn_w(
    vectors: np.ndarray,
    pairs: EventPairs,
    settings: CausalitySettings,
    checkpoint: Path | None = None,
) -> np.ndarray:
    """Train the causality matrix W on the pairs, and return it."""
    model = CausalityModel(vectors.shape[1], settings.temperature, settings.reversed_negative)
    batches = EventBatches(vectors, pairs, settings)
    every = (settings.decay_epochs or 0) * batches.per_epoch
    milestones = tuple(range(every, len(batches) + every, every)) if every else ()
    recipe = Recipe(len(batches), "adamw", milestones=milestones, seed=settings.seed)
    hardware = replace(fit_hardware(1), micro_batch=None, workers=0)
    train(model, [Group([model.w], settings.lr)], batches, recipe, hardware, checkpoint=checkpoint)
    return model.w.detach().cpu().numpy()
