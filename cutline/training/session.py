"""What a training run needs from its machine: hardware settings, and a place to resume from."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cutline import ranks
from cutline.config.machine import Machine
from cutline.models.device import pick_device, pictures_at_once
from cutline.training.loop import Hardware


def fit_hardware(image_size: int) -> Hardware:
    return hardware_for(pictures_at_once(image_size))


def hardware_for(at_once: int, most_workers: int = 16) -> Hardware:
    """`at_once` is how many examples fit in a few gigabytes."""
    machine = Machine.from_environment()
    device = pick_device(machine.device)
    # CUDA reports running out of memory, so the loop finds its own limit there.
    micro_batch = None if device.type == "cuda" else at_once
    # On the CPU, loader processes would only take cores from the model.
    workers = 0 if device.type == "cpu" else min(machine.cores - 1, most_workers)
    return Hardware(
        device,
        machine.micro_batch or micro_batch,
        workers if machine.workers is None else machine.workers,
        machine.checkpoint_seconds,
        machine.compile,
        device.type == "cuda" if machine.decode_on_device is None else machine.decode_on_device,
    )


@dataclass(frozen=True)
class State:
    """A stage's own folder outside its outputs, which DVC deletes before each run."""

    path: Path
    code: str = ""  # a hash of the code that trains

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for this run alone, which its ranks share."""
        folder = self.path / "scratch"
        if ranks.is_first():
            shutil.rmtree(folder, ignore_errors=True)  # what a killed run left
            folder.mkdir(parents=True, exist_ok=True)
        ranks.wait()
        try:
            yield folder
            ranks.wait()
        finally:
            if ranks.is_first():
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def run(self, *identity: object) -> Iterator[Path]:
        """The folder of the run with these settings and data.

        Those of other runs go only once this one has succeeded. Its own stays, because the
        process may yet be killed before DVC has recorded the outputs.
        """
        key = hashlib.sha256(json.dumps([self.code, *identity]).encode()).hexdigest()[:16]
        folder = self.path / f"run-{key}"
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
        for other in self.path.glob("run-*"):
            if other != folder and ranks.is_first():
                shutil.rmtree(other)
