"""Time views and pretraining, for `check --time`."""

from pathlib import Path

import numpy as np

from cutline.backbones.cache_views import cache_views
from cutline.backbones.encoder import ImageEncoder
from cutline.backbones.inputs import Inputs
from cutline.backbones.length import auto_views, with_length
from cutline.backbones.stages import PretrainBackbone, Views
from cutline.backbones.start import starting_backbone
from cutline.backbones.step_time import time_steps
from cutline.backbones.tokenizer import Tokenizer
from cutline.core.state import State
from cutline.core.trial import Cost, Sample, process_age, size_of, timed
from cutline.corpus.artifact import Corpus
from cutline.encoders.sentences import copy_encoder
from cutline.learn.device import pictures_at_once
from cutline.learn.encoding import encode_all


def try_views(stage: Views, folder: Path) -> Cost:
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
    sample, given = Sample.read(folder), stage.alignment
    corpus, settings = Corpus.read(sample.corpus), with_length(stage.settings, sample.train)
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
