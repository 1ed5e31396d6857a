"""Time feature caching and pretraining on a sample, for `check --time`."""

import statistics
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

from cutline.backbones.encoder import ImageEncoder
from cutline.backbones.inputs import Inputs, build_model
from cutline.backbones.length import auto_views, resolve_auto_schedule
from cutline.backbones.pretrain import hardware_of, parameter_groups, recipe_of
from cutline.backbones.settings import BackboneSettings
from cutline.backbones.stages import PretrainBackbone, Views
from cutline.backbones.start import starting_backbone
from cutline.backbones.tokenizer import Tokenizer
from cutline.backbones.views import cache_views
from cutline.core.folders import size_of
from cutline.core.state import State
from cutline.core.trial import Cost, Sample, process_age, timed
from cutline.corpus.artifact import Corpus
from cutline.encoders.sentences import copy_encoder
from cutline.learn.device import pictures_at_once
from cutline.learn.encoding import encode_all
from cutline.learn.loop import Callback, train


def try_views(stage: Views, folder: Path) -> Cost:
    """Estimate the time and disk space of caching features for the whole corpus."""
    sample, out = Sample.read(folder), folder / stage.out
    count, backbone = auto_views(stage.views, sample.train), starting_backbone(stage.network)
    trial = stage.model_copy(update={"views": 2, "corpus": sample.corpus, "out": out})
    size = stage.network.image_size
    blank = np.zeros((size, size, 3), np.uint8)  # a device's first pass is slow
    list(encode_all(ImageEncoder(backbone), [blank] * pictures_at_once(size), np.asarray))
    start, seconds = (
        process_age(),
        timed(lambda: cache_views(trial, backbone, State(folder / "state"))),
    )
    scale = count * sample.train / (2 * Corpus.read(sample.corpus).facts["images"]["train"])
    return Cost(start, scale * seconds, 2 * scale * size_of(out))


def try_pretrain_backbone(stage: PretrainBackbone, folder: Path) -> Cost:
    """Estimate the time and disk space of pretraining, from a few real steps."""
    sample, given = Sample.read(folder), stage.alignment
    corpus, settings = (
        Corpus.read(sample.corpus),
        resolve_auto_schedule(stage.settings, sample.train),
    )
    tokenizer = alignment = None
    if stage.tokenizer:
        tokenizer = Tokenizer.train(corpus.captions["text"].to_pylist(), settings.vocab_size)
    if given:
        moved = {"embeddings": given.embeddings, "views": given.views}
        alignment = given.model_copy(update={k: folder / v for k, v in moved.items() if v})
    scratch = folder / stage.out
    scratch.mkdir(parents=True)
    step, stepping, weights = time_steps(
        settings, Inputs(corpus, tokenizer, None, alignment), scratch
    )
    copies = sample.train / corpus.facts["images"]["train"] * size_of(scratch)
    # The model and its snapshots, here and in the cache, and a checkpoint with its optimiser.
    disk = copies + weights * (2 + 3 * settings.train.snapshots + 4)
    if given and not given.encoder.vectors:
        copy_encoder(given.encoder.model, scratch / "encoder")
        disk += 2 * size_of(scratch / "encoder")
    return Cost(process_age() - stepping, step * int(settings.train.steps), disk)


class _StepTimer(Callback):
    """Records when each training step ends."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def step(self, step: int, loss: float, examples: int) -> None:
        self.times.append(time.perf_counter())


def time_steps(
    settings: BackboneSettings, inputs: Inputs, scratch: Path
) -> tuple[float, float, int]:
    """Time a few training steps.

    Returns the seconds of one full-size step, the seconds that the timed steps took in all, and the
    size of the weights in bytes.
    """
    hardware, whole = hardware_of(settings), int(settings.train.batch_size)
    size = min(whole, 2 * (hardware.micro_batch or whole))  # further pieces cost the same again
    is_slow = size < whole
    short_run = {"batch_size": size, "steps": 2 if is_slow else 30 if settings.adapter else 8}
    zero_rates = {
        "backbone_lr": 0.0,
        "head_lr": 0.0,
    }  # with no warm-up, the real rates could diverge
    settings = settings.model_copy(
        update={"train": settings.train.model_copy(update=short_run | zero_rates)}
    )
    batches = inputs.batches(
        inputs.train_captions(),
        settings,
        scratch / "train",
        training=True,
        for_device=hardware.decode_on_device,
    )
    model, clock = build_model(settings, settings.vocab_size, batches), _StepTimer()
    groups = parameter_groups(model, settings.train)
    train(model, groups, batches, recipe_of(settings), hardware, callbacks=[clock])
    seconds = statistics.median(after - before for before, after in pairwise(clock.times))
    spent = seconds * len(clock.times)
    if settings.adapter and settings.adapter.ridge:
        seconds = 0.0  # it is solved in one pass
    if "dce" in settings.losses:  # a sample has no pairs; each anchor adds two pictures
        seconds *= 1 + 2 * settings.contrast.anchors(whole) / whole
    return seconds * whole / size, spent, sum(parameter.nbytes for parameter in model.parameters())
