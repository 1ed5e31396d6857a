"""Fit the train loop to this machine."""

from cutline.core.machine import Machine
from cutline.learn.device import pick_device, pictures_at_once
from cutline.learn.loop import Hardware


def fit_hardware(image_size: int) -> Hardware:
    """Choose the hardware settings for training on pictures of this size."""
    return hardware_for(pictures_at_once(image_size))


def hardware_for(at_once: int, most_workers: int = 16) -> Hardware:
    """Choose the hardware settings, given that `at_once` examples fit in a few gigabytes."""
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
        machine.decode_on_device,
    )
