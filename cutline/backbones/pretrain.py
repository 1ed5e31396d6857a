"""Pretrain a backbone on a corpus's captions (Kern, section 2.5.1), or an adapter on top of it."""

import hashlib
import logging
import shutil
from pathlib import Path

from cutline.backbones.adapter import CachedBatches, fit_ridge
from cutline.backbones.batches import CaptionBatches
from cutline.backbones.card import describe_input, describe_training
from cutline.backbones.folder import (
    SNAPSHOTS,
    TEXT_ENCODER,
    ModelFolder,
    save_weights,
    snapshot_name,
)
from cutline.backbones.inputs import Inputs, build_model
from cutline.backbones.jobs import Alignment
from cutline.backbones.length import resolve_auto_schedule
from cutline.backbones.model import CaptionObjective
from cutline.backbones.network import Backbone
from cutline.backbones.settings import BackboneSettings, TrainSettings
from cutline.backbones.text_head import TextHead
from cutline.backbones.tokenizer import Tokenizer
from cutline.backbones.vocabulary import TOKENIZER_FILE
from cutline.core import ranks
from cutline.core.folders import file_digest, write_artifact
from cutline.core.history import write_history
from cutline.core.model_card import write_card
from cutline.core.state import State
from cutline.corpus.artifact import Corpus
from cutline.encoders.sentences import copy_encoder
from cutline.learn.callbacks import Curves, ProgressBar
from cutline.learn.checkpoint import Progress
from cutline.learn.hardware import fit_hardware, hardware_for
from cutline.learn.loop import Callback, Hardware, Validation, evenly_spaced, train
from cutline.learn.optimizer import Group, Recipe

log = logging.getLogger(__name__)


def pretrain(
    settings: BackboneSettings,
    corpus: Corpus,
    tokenizer: Tokenizer | None,
    state: State,
    out: Path,
    curves: Path,
    pairs: Path | None = None,
    alignment: Alignment | None = None,
) -> None:
    """Train on the train split, or go on from a checkpoint in `state`, and write a model folder."""
    inputs = Inputs(corpus, tokenizer, pairs, alignment)
    captions, held_out = inputs.train_captions(), inputs.val_captions()
    settings, hardware = resolve_auto_schedule(settings, len(captions)), hardware_of(settings)
    steps = int(settings.train.steps)
    snapshots = evenly_spaced(settings.train.snapshots + 1, steps)[:-1]
    with state.scratch() as scratch:
        batches = inputs.batches(
            captions,
            settings,
            scratch / "train",
            training=True,
            for_device=hardware.decode_on_device,
        )
        validation_batches = None
        if held_out:
            validation_batches = inputs.batches(held_out, settings, scratch / "val", training=False)
        model = build_model(settings, len(tokenizer) if tokenizer else 0, batches)
        identity = (
            settings.model_dump(),
            inputs.digests(),
            [
                each.images.digest
                for each in (batches, validation_batches)
                if isinstance(each, CaptionBatches)
            ],
            hashlib.sha256(tokenizer.model).hexdigest() if tokenizer else None,
            file_digest(Path(settings.weights_file)) if settings.weights_file else None,
        )
        log.info("training on %d pictures, on %s", len(captions), hardware.device)
        with state.run(*identity) as run:
            if isinstance(batches, CachedBatches) and settings.adapter and settings.adapter.ridge:
                fit_ridge(model.text_map, batches.features, batches.texts, captions.weights)
                progress = Progress()
            else:
                validation_steps = evenly_spaced(settings.train.validations, steps)
                progress = train(
                    model,
                    parameter_groups(model, settings.train),
                    batches,
                    recipe_of(settings),
                    hardware,
                    checkpoint=run / "checkpoint.safetensors",
                    validation=Validation(validation_batches, validation_steps)
                    if validation_batches
                    else None,
                    callbacks=[
                        _Snapshots(model.backbone, snapshots, run),
                        Curves(curves),
                        ProgressBar(steps),
                    ],
                )
            if ranks.is_first():
                counts = len(captions), len(captions.caption_ids)
                summary = describe_training(settings, *counts, corpus.facts.get("synthetic", False))
                _store(model, settings, inputs, progress, snapshots, run, summary, out)


def _store(
    model: CaptionObjective,
    settings: BackboneSettings,
    inputs: Inputs,
    progress: Progress,
    snapshots: list[int],
    run: Path,
    summary: str,
    out: Path,
) -> None:
    with write_artifact(out, "model") as (folder, facts):
        ModelFolder(
            folder,
            model.backbone.spec,
            model.spec,
            progress.step,
            snapshots,
            settings.model_dump(),
            dce=model.dce.spec if inputs.pairs else None,
            text_map=model.text_map.spec if inputs.alignment else None,
            objectives=model.weights,
        ).write(model)
        if inputs.tokenizer:
            (folder / TOKENIZER_FILE).write_bytes(inputs.tokenizer.model)
        if inputs.alignment and not inputs.alignment.encoder.vectors:
            copy_encoder(inputs.alignment.encoder.model, folder / TEXT_ENCODER)
        write_history(folder, progress.history)
        for name in map(snapshot_name, snapshots):
            (folder / SNAPSHOTS).mkdir(exist_ok=True)
            shutil.copyfile(run / name, folder / SNAPSHOTS / name)
        write_card(folder, out.name, summary, describe_input(model.backbone.spec))
        facts["summary"] = summary


def hardware_of(settings: BackboneSettings) -> Hardware:
    """Choose the device, micro-batch size and loader workers for these settings."""
    return hardware_for(1 << 16, 4) if settings.adapter else fit_hardware(settings.image_size)


def parameter_groups(model: CaptionObjective, settings: TrainSettings) -> list[Group]:
    """Group the parameters by learning rate and weight decay, with layer-wise rate decay."""
    heads = [head for head in model.heads.values() if isinstance(head, TextHead)]
    no_decay_parameters = [parameter for head in heads for parameter in head.no_decay_parameters()]
    taken = {*model.backbone.parameters(), *no_decay_parameters}
    layers = model.backbone.layers()
    if settings.layer_decay == 1:
        layers = [list(model.backbone.parameters())]
    return [
        *(
            Group(
                [parameter for parameter in layer if parameter.requires_grad],
                settings.backbone_lr * settings.layer_decay ** (len(layers) - number),
                settings.weight_decay,
            )
            for number, layer in enumerate(layers, 1)
        ),
        Group(
            [p for p in model.parameters() if p not in taken],
            settings.head_lr,
            settings.weight_decay,
        ),
        Group(no_decay_parameters, settings.head_lr),
    ]


def recipe_of(settings: BackboneSettings) -> Recipe:
    """Translate the training settings into the train loop's recipe."""
    given, steps = settings.train, int(settings.train.steps)
    return Recipe(
        steps=steps,
        optimizer=given.optimizer,
        momentum=given.momentum,
        warmup_steps=round(given.warmup_share * steps),
        clip=given.clip,
        lookahead_steps=given.lookahead_steps,
        lookahead_alpha=given.lookahead_alpha,
        seed=settings.seed,
    )


class _Snapshots(Callback):
    """Saves the backbone at the given steps. An interrupted save is repeated on resuming."""

    def __init__(self, backbone: Backbone, steps: list[int], folder: Path) -> None:
        self._backbone, self._steps, self._folder = backbone, steps, folder

    def step(self, step: int, loss: float, examples: int) -> None:
        if step in self._steps:
            save_weights(self._backbone, self._folder / snapshot_name(step))
