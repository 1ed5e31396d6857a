"""Pretrain a backbone on a corpus's captions (Kern, section 2.5.1)."""

import hashlib
import logging
import shutil
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from cutline import ranks
from cutline.artifacts.card import write_card
from cutline.artifacts.corpus import Corpus
from cutline.artifacts.folder import file_digest, write_artifact
from cutline.artifacts.history import write_history
from cutline.artifacts.images import ImageFile
from cutline.artifacts.pairs import FILE as PAIRS_FILE
from cutline.artifacts.vocabulary import TOKENIZER_FILE
from cutline.config.backbone import BackboneSettings, TrainSettings
from cutline.errors import CutlineError
from cutline.models.backbone import Backbone
from cutline.models.dce import DceSpec
from cutline.models.folder import (
    SNAPSHOTS,
    ModelFolder,
    save_weights,
    snapshot_name,
)
from cutline.models.pretraining import OBJECTIVES, CaptionObjective
from cutline.models.text_head import HeadSpec, TextHead
from cutline.text.tokenizer import Tokenizer
from cutline.training.batches import CaptionBatches, CaptionsByImage, ValidationBatches
from cutline.training.card import describe_input, describe_training
from cutline.training.loop import Callback, Validation, evenly_spaced, train
from cutline.training.monitor import Curves, ProgressBar
from cutline.training.optimizer import Group, Recipe
from cutline.training.session import State, fit_hardware
from cutline.training.start import starting_backbone

log = logging.getLogger(__name__)

MAX_VALIDATION_IMAGES = 5000


def pretrain(
    settings: BackboneSettings,
    corpus: Corpus,
    tokenizer: Tokenizer,
    state: State,
    out: Path,
    curves: Path,
    pairs: Path | None = None,
) -> None:
    """Train on the train split, or go on from a checkpoint in `state`, and write a model folder."""
    if settings.dce and not pairs:
        raise CutlineError("dce needs this release's stages/pretrain_backbone.py; delete your copy")
    model = build_model(settings, len(tokenizer))
    dce = DceSpec(**settings.contrast.model_dump(exclude={"share"})) if pairs else None
    if dce:
        model.add_dce(dce)
    hardware = fit_hardware(settings.image_size)
    steps = settings.train.steps
    snapshots = evenly_spaced(settings.train.snapshots + 1, steps)[:-1]
    captions = corpus.split("train")
    with state.scratch() as scratch:
        grouped = CaptionsByImage(captions)
        images = ImageFile(corpus.path, grouped.ids.to_pylist(), scratch / "train")
        validation = _validation(corpus, tokenizer, settings, scratch / "val", pairs)
        identity = (
            settings.model_dump(),
            file_digest(corpus.captions_file),
            images.digest,
            validation.images.digest if validation else None,
            hashlib.sha256(tokenizer.model).hexdigest(),
            file_digest(Path(settings.weights_file)) if settings.weights_file else None,
            file_digest(pairs / PAIRS_FILE) if pairs else None,
        )
        log.info("training on %d pictures, on %s", len(images), hardware.device)
        with state.run(*identity) as run:
            checks = evenly_spaced(settings.train.validations, steps)
            progress = train(
                model,
                parameter_groups(model, settings.train),
                CaptionBatches(images, grouped, tokenizer, settings, pairs),
                _recipe(settings),
                hardware,
                checkpoint=run / "checkpoint.safetensors",
                validation=Validation(validation, checks) if validation else None,
                callbacks=[
                    _Snapshots(model.backbone, snapshots, run),
                    Curves(curves),
                    ProgressBar(steps),
                ],
            )
            if not ranks.is_first():
                return
            with write_artifact(out, "model") as (folder, facts):
                spec, recipe = model.backbone.spec, settings.model_dump()
                ModelFolder(folder, spec, model.spec, steps, snapshots, recipe, dce).write(model)
                (folder / TOKENIZER_FILE).write_bytes(tokenizer.model)
                write_history(folder, progress.history)
                for name in map(snapshot_name, snapshots):
                    (folder / SNAPSHOTS).mkdir(exist_ok=True)
                    shutil.copyfile(run / name, folder / SNAPSHOTS / name)
                synthetic = corpus.facts.get("synthetic", False)
                summary = describe_training(settings, len(images), len(captions), synthetic)
                write_card(folder, out.name, summary, describe_input(spec))
                facts["summary"] = summary


def build_model(settings: BackboneSettings, vocab_size: int) -> CaptionObjective:
    head = settings.head
    spec = HeadSpec(
        objective=settings.objective,
        vocab_size=vocab_size,
        max_tokens=settings.max_tokens,
        width=head.width,
        layers=head.layers,
        heads=head.heads,
        dropout=head.dropout,
        init_std=head.init_std,
    )
    return OBJECTIVES[settings.objective](starting_backbone(settings), spec)


def parameter_groups(model: CaptionObjective, settings: TrainSettings) -> list[Group]:
    undecayed = model.head.undecayed() if isinstance(model.head, TextHead) else []
    taken = {*model.backbone.parameters(), *undecayed}
    head = [p for p in model.parameters() if p not in taken]
    return [
        Group(list(model.backbone.parameters()), settings.backbone_lr, settings.weight_decay),
        Group(head, settings.head_lr, settings.weight_decay),
        Group(undecayed, settings.head_lr),
    ]


def _recipe(settings: BackboneSettings) -> Recipe:
    given = settings.train
    return Recipe(
        steps=given.steps,
        optimizer=given.optimizer,
        momentum=given.momentum,
        warmup_steps=round(given.warmup_share * given.steps),
        clip=given.clip,
        lookahead_steps=given.lookahead_steps,
        lookahead_alpha=given.lookahead_alpha,
        seed=settings.seed,
    )


def _validation(
    corpus: Corpus,
    tokenizer: Tokenizer,
    settings: BackboneSettings,
    scratch: Path,
    pairs: Path | None,
) -> ValidationBatches | None:
    captions = corpus.split("val")
    if not len(captions):
        log.warning("%s has no val split, so there will be no validation loss", corpus.path)
        return None
    ids = pc.unique(captions["image_id"])
    if len(ids) > MAX_VALIDATION_IMAGES:
        kept = ids.take(np.linspace(0, len(ids) - 1, MAX_VALIDATION_IMAGES, dtype=int))
        captions = captions.filter(pc.is_in(captions["image_id"], kept))
    grouped = CaptionsByImage(captions)
    images = ImageFile(corpus.path, grouped.ids.to_pylist(), scratch)
    return ValidationBatches(images, grouped, tokenizer, settings, pairs)


class _Snapshots(Callback):
    """Keeps the backbone of earlier steps. One cut short by a kill is written again."""

    def __init__(self, backbone: Backbone, steps: list[int], folder: Path) -> None:
        self._backbone, self._steps, self._folder = backbone, steps, folder

    def step(self, step: int, loss: float, examples: int) -> None:
        if step in self._steps:
            save_weights(self._backbone, self._folder / snapshot_name(step))
