"""Run batches through a model, split into micro-batches and sharded across ranks.

Neither the split nor the sharding changes the gradient.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

from cutline.core import ranks
from cutline.core.errors import CutlineError
from cutline.learn.device import is_out_of_memory, keep_channels_first
from cutline.learn.device_augment import rendered
from cutline.learn.objective import CONTRASTED, Batch, Objective, Step
from cutline.learn.optimizer import Optimizer
from cutline.learn.sharding import ROWS, Replicas, batches_in, join, rows_in

log = logging.getLogger(__name__)

Terms = int | Mapping[str, int]


class Runner:
    """Runs forward and backward passes, with mixed precision and gradient accumulation."""

    def __init__(self, model: Objective, device: torch.device, micro_batch: int | None) -> None:
        kind = device.type
        bf16 = kind == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self._accelerator = Accelerator(cpu=kind == "cpu", mixed_precision="bf16" if bf16 else "no")
        self._model = model.to(self._accelerator.device)
        if kind == "mps":
            keep_channels_first(model)
        self._micro_batch = micro_batch
        self._replicas = Replicas(model) if ranks.size() > 1 else None

    def backward(self, step: Step, optimizer: Optimizer) -> tuple[dict[str, float], int]:
        """Leave the whole step's gradient on the parameters. Return its losses and its rows."""
        self._model.train()
        losses = self._run_with_oom_retry(step, optimizer)
        if self._replicas:
            self._replicas.add_gradients()
        sums: dict[str, Any] = Counter()
        shares = ranks.exchange_json([losses, sum(map(rows_in, batches_in(step)))])
        for rank_losses, _ in shares:
            sums.update(rank_losses)
        return dict(sums), sum(rows for _, rows in shares)

    def clip(self, optimizer: Optimizer, limit: float | None) -> float:
        """Clip the gradient, and return its norm from before."""
        return float(self._accelerator.clip_grad_norm_(optimizer.parameters, limit or math.inf))

    @torch.no_grad()
    def evaluate(self, steps: Iterable[Step]) -> dict[str, float]:
        """Return the mean losses over the steps of all ranks. Each rank passes different steps."""
        self._model.eval()
        weighted = [
            (
                self._run(batch),
                rows_in(batch) if _contrastive_keys(batch) else self._model.terms(batch),
            )
            for step in steps
            for batch in batches_in(step)
        ]
        return mean_losses(
            each for rank_losses in ranks.exchange_json(weighted) for each in rank_losses
        )

    def _run_with_oom_retry(self, step: Step, optimizer: Optimizer) -> dict[str, float]:
        while True:
            optimizer.zero_grad()
            try:
                sums: dict[str, Any] = Counter()
                for batch in batches_in(step):
                    sums.update(self._run(batch))
                return dict(sums)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                largest = max(map(rows_in, batches_in(step)))
                self._micro_batch = math.ceil(min(self._micro_batch or math.inf, largest) / 2)
                if self._micro_batch < 2:
                    raise CutlineError(
                        "the device runs out of memory on two examples; "
                        "lower image_size or choose a smaller model"
                    ) from None
                if ranks.size() > 1:  # the others cannot be called back to the step's start
                    raise CutlineError(
                        f"the device ran out of memory; set CUTLINE_MICRO_BATCH={self._micro_batch}"
                    ) from None
            log.warning(
                "the device ran out of memory, so it goes on in micro-batches of %d",
                self._micro_batch,
            )

    def _run(self, batch: Batch) -> dict[str, float]:
        rows = batch.get(ROWS)
        batch = {key: tensor for key, tensor in batch.items() if key != ROWS}
        if _contrastive_keys(batch):
            return self._contrast(batch, rows)
        totals = [self._model.terms(batch)] if rows_in(batch) else []
        if rows is not None:
            totals = [each for rank_totals in ranks.exchange_json(totals) for each in rank_totals]
        sums: dict[str, Any] = Counter()
        for piece in _split(batch, self._micro_batch):
            terms = self._model.terms(piece)
            with self._accelerator.autocast():
                losses = self._model(self._on_device(piece))
            shares = {
                name: loss * (_count(terms, name) / max(1, sum(_count(t, name) for t in totals)))
                for name, loss in losses.items()
            }
            if torch.is_grad_enabled():
                self._accelerator.backward(sum(shares.values()))
            sums.update({name: share.detach() for name, share in shares.items()})
        return {name: float(value) for name, value in sums.items()}

    def _contrast(self, batch: Batch, rows: Tensor | None) -> dict[str, float]:
        """Compute a contrastive loss with gradient caching, so every row stays a negative.

        The loss is taken over all ranks' vectors, which gives its gradient for each vector, and
        each rank carries that into the model for its own. Several pieces are embedded twice, with
        the same dropout, so that only one's graph is held at a time.
        """
        pieces = list(_split(batch, self._micro_batch))
        seeds = torch.randint(2**31, [len(pieces)]).tolist()
        is_training = torch.is_grad_enabled()
        # Not under no_grad, where attention picks other kernels, and on MPS refuses dropout.
        embedded = map(self._embed, pieces, seeds)
        local_vectors = list(embedded if len(pieces) == 1 else map(Tensor.detach, embedded))
        whole = (
            {"vectors": torch.cat(local_vectors).detach(), **_contrastive_keys(batch)}
            if local_vectors
            else {}
        )
        if rows is not None:
            whole = join(whole and whole | {ROWS: rows})
        whole = self._on_device(whole)
        vectors = whole["vectors"].requires_grad_(is_training)
        losses = self._model.contrast(vectors, _contrastive_keys(whole))
        copies = 1 if rows is None else ranks.size()  # every rank has taken the same loss
        if is_training:
            self._accelerator.backward(sum(losses.values()) / copies)
        if local_vectors and vectors.grad is not None:
            gradients = copies * (vectors.grad if rows is None else vectors.grad[rows])
            by_piece = gradients.split(list(map(rows_in, pieces)))
            for piece, seed, gradient in zip(pieces, seeds, by_piece, strict=True):
                with_graph = local_vectors[0] if len(pieces) == 1 else self._embed(piece, seed)
                if with_graph.requires_grad:
                    self._accelerator.backward((with_graph * gradient).sum())
        return {name: float(loss.detach()) / copies for name, loss in losses.items()}

    def _embed(self, piece: Batch, seed: int) -> Tensor:
        torch.manual_seed(seed)
        with self._accelerator.autocast():
            return self._model.embed(self._on_device(piece))

    def _on_device(self, batch: Batch) -> Batch:
        device = self._accelerator.device
        return {k: t.to(device, non_blocking=True) for k, t in rendered(batch, device).items()}


def mean_losses(weighted: Iterable[tuple[dict[str, float], Terms]]) -> dict[str, float]:
    """Average each named loss, weighted by the number of terms behind each value."""
    sums: dict[str, float] = {}
    weights: dict[str, int] = {}
    for losses, terms in weighted:
        for name, loss in losses.items():
            sums[name] = sums.get(name, 0.0) + _count(terms, name) * loss
            weights[name] = weights.get(name, 0) + _count(terms, name)
    return {name: total / max(1, weights[name]) for name, total in sums.items()}


def _count(terms: Terms, name: str) -> int:
    return terms if isinstance(terms, int) else terms[name]


def _contrastive_keys(batch: Batch) -> Batch:
    return {key: batch[key] for key in CONTRASTED if key in batch}


def _split(batch: Batch, limit: int | None) -> Iterator[Batch]:
    """Split a batch into micro-batches of nearly equal size.

    None has a single example, which BatchNorm cannot train on.
    """
    if not (size := rows_in(batch)):
        return
    count = max(1, min(math.ceil(size / (limit or size)), size // 2))
    for pieces in zip(*(tensor.tensor_split(count) for tensor in batch.values()), strict=True):
        yield dict(zip(batch, pieces, strict=True))
