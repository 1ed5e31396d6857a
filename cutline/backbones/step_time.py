"""A few real steps of pretraining, to see how long one takes."""

import statistics
import time
from itertools import pairwise
from pathlib import Path

from cutline.backbones.inputs import Inputs, build_model
from cutline.backbones.pretrain import hardware_of, parameter_groups, recipe_of
from cutline.backbones.settings import BackboneSettings
from cutline.learn.loop import Callback, train


class _Clock(Callback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def step(self, step: int, loss: float, examples: int) -> None:
        self.times.append(time.perf_counter())


def time_steps(
    settings: BackboneSettings, inputs: Inputs, scratch: Path
) -> tuple[float, float, int]:
    """The seconds of a real step, those that the trial's steps took, and the weights' bytes."""
    hardware, whole = hardware_of(settings), int(settings.train.batch_size)
    size = min(whole, 2 * (hardware.micro_batch or whole))  # further pieces cost the same again
    is_slow = size < whole
    brief = {"batch_size": size, "steps": 2 if is_slow else 30 if settings.adapter else 8}
    still = {"backbone_lr": 0.0, "head_lr": 0.0}  # with no warm-up, the real rates could diverge
    settings = settings.model_copy(
        update={"train": settings.train.model_copy(update=brief | still)}
    )
    batches = inputs.batches(
        inputs.train_captions(),
        settings,
        scratch / "train",
        training=True,
        for_device=hardware.decode_on_device,
    )
    model, clock = build_model(settings, settings.vocab_size, batches), _Clock()
    groups = parameter_groups(model, settings.train)
    train(model, groups, batches, recipe_of(settings), hardware, callbacks=[clock])
    seconds = statistics.median(after - before for before, after in pairwise(clock.times))
    spent = seconds * len(clock.times)
    if settings.adapter and settings.adapter.ridge:
        seconds = 0.0  # it is solved in one pass
    if "dce" in settings.losses:  # a sample has no pairs; each anchor adds two pictures
        seconds *= 1 + 2 * settings.contrast.anchors(whole) / whole
    return seconds * whole / size, spent, sum(parameter.nbytes for parameter in model.parameters())
