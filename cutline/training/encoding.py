"""Run a model over a stream of pictures, with no training."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import numpy as np
import torch

from cutline import ranks
from cutline.config.machine import Machine
from cutline.errors import CutlineError
from cutline.models.device import pick_device, pictures_at_once
from cutline.models.encoder import ImageEncoder
from cutline.models.frozen import frozen

log = logging.getLogger(__name__)

Item = TypeVar("Item")


def in_chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    waiting = iter(items)
    return iter(lambda: list(islice(waiting, size)), [])


def encode_all(
    encoder: ImageEncoder,
    items: Iterable[Item],
    pixels: Callable[[Item], np.ndarray],
    total: int | None = None,
) -> Iterator[tuple[list[Item], ranks.Arrays]]:
    """Some items at a time, with the encoder's outputs. Threads decode, and ranks take turns."""
    machine = Machine.from_environment()
    device = pick_device(machine.device)
    encoder.to(device).eval()
    at_once = pictures_at_once(encoder.backbone.spec.image_size)
    if device.type == "cpu":  # small batches stay in the processor's cache
        at_once = max(2, at_once // 4)

    @frozen(device)
    def encode(chunk: list[Item]) -> ranks.Arrays:
        images = torch.from_numpy(np.stack(list(pool.map(pixels, chunk))))  # (B, S, S, 3)
        found = {key: t.cpu().numpy() for key, t in encoder(images.to(device)).items()}
        if not np.isfinite(found["features"]).all():
            raise CutlineError("the backbone's features are not finite; check its weights")
        return found

    done, logged_at = 0, time.monotonic()
    with ThreadPoolExecutor(machine.threads) as pool:
        for chunk, found in ranks.in_turns(
            in_chunks(items, machine.micro_batch or at_once), encode
        ):
            yield chunk, found
            done += len(chunk)
            if time.monotonic() - logged_at > 20:
                log.info(
                    "%s", f"picture {done}/{total} done" if total else f"{done:,} pictures so far"
                )
                logged_at = time.monotonic()
