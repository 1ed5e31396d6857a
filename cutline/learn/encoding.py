"""Run a model over a stream of pictures, with no training."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np
import torch

from cutline.core import ranks
from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError
from cutline.core.machine import Machine
from cutline.core.progress import ProgressMeter
from cutline.learn.device import exclusive, in_fitting_batches, pick_device, pictures_at_once
from cutline.learn.encoding_pool import encoding_pool
from cutline.learn.frozen import frozen

Item = TypeVar("Item")


def encode_all(
    encoder: Any,
    items: Iterable[Item],
    pixels: Callable[[Item], np.ndarray],
    total: int | None = None,
    noun: str = "picture",
    shared: bool = True,
    running: Callable[[torch.device], AbstractContextManager[None]] = frozen,
    in_parallel: bool = False,
) -> Iterator[tuple[list[Item], ranks.Arrays]]:
    """Yield chunks of items with the encoder's outputs. If `shared`, ranks divide the chunks."""
    machine = Machine.from_environment()
    device = pick_device(machine.device)
    with exclusive(device):
        encoder.to(device).eval()
    at_once = pictures_at_once(encoder.image_size)
    if device.type == "cpu":  # small batches stay in the processor's cache
        at_once = max(2, at_once // 4)

    def encode(batch: list[Item]) -> ranks.Arrays:
        decoded = map(pixels, batch) if len(batch) == 1 else pool.map(pixels, batch)
        images = torch.from_numpy(np.stack(list(decoded)))  # (B, S, S, 3)
        with exclusive(device), running(device):
            outputs = {key: t.cpu().numpy() for key, t in encoder(images.to(device)).items()}
        if not np.isfinite(outputs["features"]).all():
            raise CutlineError("the model's features are not finite; check its weights")
        return outputs

    meter = ProgressMeter(noun, total)
    batching = (
        encoding_pool(device, encode, on_a_core=1, on_a_gpu=64)
        if in_parallel
        else nullcontext((in_fitting_batches(encode), machine.micro_batch or at_once))
    )
    with ThreadPoolExecutor(machine.threads) as pool, batching as (work, size):
        chunks = in_chunks(items, size)
        done = ranks.in_turns(chunks, work) if shared else ((c, work(c)) for c in chunks)
        for chunk, outputs in done:
            yield chunk, outputs
            meter.advance(len(chunk))
