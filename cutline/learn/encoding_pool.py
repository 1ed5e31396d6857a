"""Run a frozen network on several small batches at once.

On the CPU each core takes its own batch, so none waits for another between layers. Batches have
one size, so an item's result does not depend on what else is encoded. On a CUDA card, one batch
is prepared while another runs.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch

from cutline.core import ranks
from cutline.core.chunks import in_chunks
from cutline.core.machine import Machine
from cutline.learn.device import SINGLE_THREADED, in_fitting_batches

Item = TypeVar("Item")
Work = Callable[[list[Item]], ranks.Arrays]

MAX_WORKERS = 16  # more threads would only wait for the GIL
_BATCHES_PER_WORKER = 8  # in a chunk, at whose end some workers are idle


@contextmanager
def encoding_pool(
    device: torch.device, encode: Work[Item], on_a_core: int, on_a_gpu: int
) -> Iterator[tuple[Work[Item], int]]:
    """Provide a function that encodes a chunk of items in parallel, and the chunk size to use.

    The batch size is `on_a_core` on the CPU, and `on_a_gpu` on other devices.
    """
    threads, on_cpu = torch.get_num_threads(), device.type == "cpu"
    count = min(threads, MAX_WORKERS) if on_cpu else 2
    count = 1 if device.type in SINGLE_THREADED else count
    encode = in_fitting_batches(encode)
    size = on_a_core if on_cpu else Machine.from_environment().micro_batch or on_a_gpu
    all_started = threading.Barrier(count)
    card = torch.cuda.current_device() if device.type == "cuda" else None

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first call resets its number
        torch.set_num_threads(max(1, threads // count))
        if card is not None:
            torch.cuda.set_device(card)
        all_started.wait()

    def padded(batch: list[Item]) -> ranks.Arrays:
        spare = batch[:1] * (size - len(batch)) if on_cpu else []
        return {key: rows[: len(batch)] for key, rows in encode(batch + spare).items()}

    def work(chunk: list[Item]) -> ranks.Arrays:
        outputs = list(pool.map(padded, in_chunks(chunk, size)))
        return {key: np.concatenate([output[key] for output in outputs]) for key in outputs[0]}

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(start, range(count)))
        torch.set_num_threads(threads)  # for threads yet to start
        # Ranks must cut the same chunks, whatever cores they have.
        yield work, size * _BATCHES_PER_WORKER * (count if ranks.size() == 1 else 4)
