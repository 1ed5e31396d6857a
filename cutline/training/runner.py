"""Passes batches through a model in pieces that fit the device. The pieces change no gradient."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

from cutline.errors import CutlineError
from cutline.models.objective import PAIRED, Batch, Objective, Step
from cutline.training.optimizer import Optimizer

log = logging.getLogger(__name__)

Terms = int | Mapping[str, int]


class Runner:
    def __init__(self, model: Objective, device: torch.device, micro_batch: int | None) -> None:
        kind = device.type
        bf16 = kind == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self._accelerator = Accelerator(cpu=kind == "cpu", mixed_precision="bf16" if bf16 else "no")
        self._model = model.to(self._accelerator.device)
        self._micro_batch = micro_batch

    def backward(self, step: Step, optimizer: Optimizer) -> dict[str, float]:
        """Leave the whole step's gradient on the parameters, and return its losses."""
        self._model.train()
        while True:
            optimizer.zero_grad()
            try:
                sums: dict[str, Any] = Counter()
                for batch in _batches(step):
                    sums.update(self._run(batch))
                return dict(sums)
            except torch.OutOfMemoryError:
                largest = max(map(_size, _batches(step)))
                self._micro_batch = math.ceil(min(self._micro_batch or math.inf, largest) / 2)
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
    def evaluate(self, steps: Iterable[Step]) -> dict[str, float]:
        self._model.eval()
        return mean_losses(
            (self._run(batch), _size(batch) if PAIRED in batch else self._model.terms(batch))
            for step in steps
            for batch in _batches(step)
        )

    def _run(self, batch: Batch) -> dict[str, float]:
        if PAIRED in batch:
            return self._contrast(batch)
        total = self._model.terms(batch)
        sums: dict[str, Any] = Counter()
        for piece in _split(batch, self._micro_batch):
            terms = self._model.terms(piece)
            with self._accelerator.autocast():
                losses = self._model(self._on_device(piece))
            shares = {
                name: loss * (_count(terms, name) / max(1, _count(total, name)))
                for name, loss in losses.items()
            }
            if torch.is_grad_enabled():
                self._accelerator.backward(sum(shares.values()))
            sums.update({name: share.detach() for name, share in shares.items()})
        return {name: float(value) for name, value in sums.items()}

    def _contrast(self, batch: Batch) -> dict[str, float]:
        """Every row stays a negative for the others, however the batch is cut.

        The pieces are embedded once without a graph, to find the loss's gradient for each vector,
        and then again one at a time, with the same dropout, to carry that into the model.
        """
        pieces = list(_split(batch, self._micro_batch))
        seeds = torch.randint(2**31, [len(pieces)]).tolist()
        learning = torch.is_grad_enabled()
        twice = learning and len(pieces) > 1
        with torch.set_grad_enabled(learning and not twice):
            vectors = torch.cat(list(map(self._embed, pieces, seeds)))
        if twice:
            vectors.requires_grad_()
        losses = self._model.contrast(vectors, batch[PAIRED].to(vectors.device))
        if learning:
            self._accelerator.backward(sum(losses.values()))
        if twice and vectors.grad is not None:
            gradients = vectors.grad.split(list(map(_size, pieces)))
            for piece, seed, gradient in zip(pieces, seeds, gradients, strict=True):
                self._accelerator.backward((self._embed(piece, seed) * gradient).sum())
        return {name: float(loss.detach()) for name, loss in losses.items()}

    def _embed(self, piece: Batch, seed: int) -> Tensor:
        torch.manual_seed(seed)
        with self._accelerator.autocast():
            return self._model.embed(self._on_device(piece))

    def _on_device(self, batch: Batch) -> Batch:
        return {k: t.to(self._accelerator.device, non_blocking=True) for k, t in batch.items()}


def examples_in(step: Step) -> int:
    return sum(map(_size, _batches(step)))


def mean_losses(weighted: Iterable[tuple[dict[str, float], Terms]]) -> dict[str, float]:
    sums: dict[str, float] = {}
    weights: dict[str, int] = {}
    for losses, terms in weighted:
        for name, loss in losses.items():
            sums[name] = sums.get(name, 0.0) + _count(terms, name) * loss
            weights[name] = weights.get(name, 0) + _count(terms, name)
    return {name: total / max(1, weights[name]) for name, total in sums.items()}


def _count(terms: Terms, name: str) -> int:
    return terms if isinstance(terms, int) else terms[name]


def _batches(step: Step) -> list[Batch]:
    return step if isinstance(step, list) else [step]


def _size(batch: Batch) -> int:
    return len(next(iter(batch.values())))


def _split(batch: Batch, limit: int | None) -> Iterator[Batch]:
    """Pieces of nearly equal size. None has a single example, which BatchNorm cannot train on."""
    size = _size(batch)
    count = max(1, min(math.ceil(size / (limit or size)), size // 2))
    for pieces in zip(*(tensor.tensor_split(count) for tensor in batch.values()), strict=True):
        yield dict(zip(batch, pieces, strict=True))
