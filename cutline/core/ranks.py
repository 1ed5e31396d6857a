"""Communication among the processes that run one stage together under torchrun.

As in torch.distributed, each process is a rank, numbered from 0. Alone, a process is rank 0 of 1.

Every rank has to make the same calls in the same order. They see one file system, and only the
first writes to it. Nothing that they send each other is pickled.
"""

import gc
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import safetensors.numpy

from cutline.core.errors import CutlineError

Item = TypeVar("Item")
Arrays = Mapping[str, np.ndarray]

# One rank may write for hours while the others wait. A dead one is noticed by its connection.
_PATIENCE = timedelta(days=1)


@dataclass
class _Group:
    rank: int = 0
    size: int = 1


_group = _Group()


def rank() -> int:
    return _group.rank


def size() -> int:
    """Return the number of ranks (the world size)."""
    return _group.size


def is_first() -> bool:
    return _group.rank == 0


def local_rank() -> int:
    """Return this rank's number on its own machine, which is also its GPU's number."""
    return int(os.environ["LOCAL_RANK"]) if size() > 1 else 0


@contextmanager
def joined(device: str) -> Iterator[None]:
    """Join the process group of the ranks that torchrun started, for the length of the block."""
    import torch
    import torch.distributed as dist

    # Imported any later, this keeps the group in its default arguments. The group's threads then
    # outlive it, and abort the process if they free a tensor while Python exits.
    import torch.distributed.nn

    on_gpus = device in ("auto", "cuda") and torch.cuda.is_available()
    if on_gpus:
        if (local_rank := int(os.environ["LOCAL_RANK"])) >= torch.cuda.device_count():
            raise CutlineError("there are more ranks than GPUs; lower CUTLINE_RANKS")
        torch.cuda.set_device(local_rank)
    with connected():
        dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo", timeout=_PATIENCE)
    _group.rank, _group.size = dist.get_rank(), dist.get_world_size()
    try:
        yield
        wait()
        gc.collect()  # of DistributedDataParallel, which holds the group too
        dist.destroy_process_group()
    finally:
        _group.rank, _group.size = 0, 1


def exchange(data: bytes) -> list[bytes]:
    """Send bytes to all ranks, and return every rank's, in rank order (an all-gather)."""
    if size() == 1:
        return [data]
    import torch
    import torch.distributed as dist

    lengths = [torch.zeros(1, dtype=torch.long) for _ in range(size())]
    with connected():
        dist.all_gather(lengths, torch.tensor([len(data)]))
        longest = max(1, *map(int, lengths))
        pieces = [torch.empty(longest, dtype=torch.uint8) for _ in lengths]
        padded = torch.frombuffer(bytearray(data.ljust(longest)), dtype=torch.uint8)
        dist.all_gather(pieces, padded)
    return [piece[:length].numpy().tobytes() for piece, length in zip(pieces, lengths, strict=True)]


def exchange_json(value: Any) -> list[Any]:
    return [value] if size() == 1 else list(map(json.loads, exchange(json.dumps(value).encode())))


def exchange_arrays(arrays: Arrays) -> list[Arrays]:
    if size() == 1:
        return [arrays]
    packed = safetensors.numpy.save({key: np.ascontiguousarray(a) for key, a in arrays.items()})
    return list(map(safetensors.numpy.load, exchange(packed)))


def wait() -> None:
    """Wait until every rank has reached this point."""
    exchange(b"")


def in_turns(
    chunks: Iterable[Item], work: Callable[[Item], Arrays]
) -> Iterator[tuple[Item, Arrays]]:
    """Divide chunks among the ranks, and yield every chunk with its result on every rank.

    In each turn, every rank works on one chunk and the results are exchanged. The order is kept.
    """
    waiting = iter(chunks)
    while turn := list(islice(waiting, size())):
        rank_result = work(turn[rank()]) if rank() < len(turn) else {}
        yield from zip(turn, exchange_arrays(rank_result), strict=False)


def help_with(results: Iterable[object]) -> None:
    """Exhaust an `in_turns` iterator, so that this rank does its share while rank 0 writes."""
    for _ in results:
        pass


@contextmanager
def written_once(path: Path) -> Iterator[BinaryIO]:
    """Open a file to which all ranks write the same bytes, of which only rank 0's are kept.

    After the block, every rank can read it.
    """
    with (path if is_first() else Path(os.devnull)).open("wb") as file:
        yield file
    wait()


@contextmanager
def connected() -> Iterator[None]:
    """Report a RuntimeError in the block as a lost connection to another rank."""
    try:
        yield
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        raise CutlineError(f"lost touch with another rank ({reason:.200})") from None
