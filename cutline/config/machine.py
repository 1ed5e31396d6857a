"""Choices that depend on the machine. They come from the environment and make no stage stale."""

import os
from dataclasses import dataclass

from cutline.errors import CutlineError

DEVICES = ("auto", "cpu", "cuda", "mps")


@dataclass(frozen=True)
class Machine:
    cores: int
    device: str = "auto"
    workers: int | None = None
    micro_batch: int | None = None
    checkpoint_seconds: int = 60

    @classmethod
    def from_environment(cls) -> "Machine":
        device = os.environ.get("CUTLINE_DEVICE") or "auto"
        if device not in DEVICES:
            raise CutlineError(f"CUTLINE_DEVICE is '{device}'; choose from: {', '.join(DEVICES)}")
        affinity = getattr(os, "sched_getaffinity", None)
        seconds = _number("CUTLINE_CHECKPOINT_SECONDS", 0)
        return cls(
            cores=len(affinity(0)) if affinity else os.cpu_count() or 1,
            device=device,
            workers=_number("CUTLINE_WORKERS", 0),
            micro_batch=_number("CUTLINE_MICRO_BATCH", 2),
            checkpoint_seconds=cls.checkpoint_seconds if seconds is None else seconds,
        )

    @property
    def threads(self) -> int:
        """How many pictures to decode at once outside training."""
        return min(self.cores, 16) if self.workers is None else max(1, self.workers)


def _number(name: str, least: int) -> int | None:
    value = os.environ.get(name)
    if not value:
        return None
    if not value.isdecimal() or int(value) < least:
        raise CutlineError(f"{name} is '{value}'; give a whole number, {least} or more")
    return int(value)
