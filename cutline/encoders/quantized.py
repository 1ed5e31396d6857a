"""Many pictures through SigLIP or CLIP, as quickly as this machine allows."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from cutline.core.machine import Machine
from cutline.core.ranks import Arrays
from cutline.encoders.network import DualEncoder
from cutline.encoders.precision import (
    CHECKED,
    Precision,
    converted,
    keeps_vectors,
    offered,
    running,
)
from cutline.learn.device import exclusive, pick_device
from cutline.learn.encoding import encode_all

Item = TypeVar("Item")

FEWEST = 16  # for fewer pictures than this, quantizing costs more time than it saves


class QuantizedImageEncoder:
    """Encodes pictures with a quantized copy of `network`, which is `base` or is built on it.

    The first pictures are also encoded in float32, and if the two disagree, all are.
    """

    def __init__(self, network: nn.Module, base: DualEncoder) -> None:
        self._network, self._base, self._lock = network, base, threading.Lock()
        self.precision: Precision | None = None

    def encode(
        self,
        items: Iterable[Item],
        pixels: Callable[[Item], np.ndarray],
        total: int | None,
        shared: bool,
    ) -> Iterator[tuple[list[Item], Arrays]]:
        first = list(islice(waiting := iter(items), FEWEST))
        if len(first) < FEWEST:
            yield from encode_all(self._network, first, pixels, total, shared=shared)
            return
        precision, network = self._choose_precision(map(pixels, first[:CHECKED]))
        options: dict[str, Any] = {"running": partial(running, precision), "in_parallel": True}
        yield from encode_all(
            network, chain(first, waiting), pixels, total, shared=shared, **options
        )

    def _choose_precision(self, sample: Iterable[np.ndarray]) -> tuple[Precision, Any]:
        """Return the precision and the network to use. Only the first call checks `sample`."""
        device = pick_device(Machine.from_environment().device)
        with self._lock, exclusive(device):
            self._network.to(device).eval()
            if self.precision is None:
                tower = self._base.picture_tower
                precision = offered(tower, device)
                both: Any = nn.ModuleList([self._network, tower])
                self._quantized, quantized_tower = converted(both, tower, precision)
                if precision != "float32":
                    images = torch.from_numpy(np.stack(list(sample))).to(device)
                    if not keeps_vectors(tower, quantized_tower, self._base.normalised(images)):
                        precision, self._quantized = "float32", self._network
                self.precision = precision
            return self.precision, self._quantized
