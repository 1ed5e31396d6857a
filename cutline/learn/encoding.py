"""Run a model over a stream of pictures, with no training."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch

from cutline.core import ranks
from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError
from cutline.core.machine import Machine
from cutline.core.progress import Meter
from cutline.learn.device import pick_device, pictures_at_once
from cutline.learn.frozen import frozen

Item = TypeVar("Item")


def encode_all(
    encoder: Any,
    items: Iterable[Item],
    pixels: Callable[[Item], np.ndarray],
    total: int | None = None,
    noun: str = "picture",
    shared: bool = True,
) -> Iterator[tuple[list[Item], ranks.Arrays]]:
    """Some items at a time, with the encoder's outputs. Ranks take turns at a `shared` pass."""
    machine = Machine.from_environment()
    device = pick_device(machine.device)
    encoder.to(device).eval()
    at_once = pictures_at_once(encoder.image_size)
    if device.type == "cpu":  # small batches stay in the processor's cache
        at_once = max(2, at_once // 4)

    @frozen(device)
    def encode(chunk: list[Item]) -> ranks.Arrays:
        images = torch.from_numpy(np.stack(list(pool.map(pixels, chunk))))  # (B, S, S, 3)
        found = {key: t.cpu().numpy() for key, t in encoder(images.to(device)).items()}
        if not np.isfinite(found["features"]).all():
            raise CutlineError("the backbone's features are not finite; check its weights")
        return found

    meter = Meter(noun, total)
    with ThreadPoolExecutor(machine.threads) as pool:
        chunks = in_chunks(items, machine.micro_batch or at_once)
        for chunk, found in (
            ranks.in_turns(chunks, encode) if shared else ((c, encode(c)) for c in chunks)
        ):
            yield chunk, found
            meter.advance(len(chunk))
