"""Build a backbone's model and batches from its settings and its corpus."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from cutline.backbones import views
from cutline.backbones.adapter import CachedBatches, CachedValidation, standardise
from cutline.backbones.batches import CaptionBatches, CaptionValidationBatches
from cutline.backbones.jobs import Alignment
from cutline.backbones.model import CaptionObjective
from cutline.backbones.settings import BackboneSettings
from cutline.backbones.start import starting_backbone
from cutline.backbones.text_head import HeadSpec
from cutline.backbones.text_map import TextMapSpec
from cutline.backbones.tokenizer import Tokenizer
from cutline.core.errors import CutlineError
from cutline.core.folders import file_digest
from cutline.core.vector_file import VectorFile
from cutline.corpus.artifact import Corpus
from cutline.corpus.caption_pairs import FILE as PAIRS_FILE
from cutline.corpus.caption_weights import WEIGHTS_FILE, with_weights
from cutline.corpus.captions import CaptionsByImage
from cutline.corpus.shards import ImageFile
from cutline.encoders import embeddings
from cutline.learn.dce import DceSpec

log = logging.getLogger(__name__)

MAX_VALIDATION_IMAGES = 5000

Batches = CaptionBatches | CachedBatches


@dataclass(frozen=True)
class Inputs:
    """The data that one pretraining run reads."""

    corpus: Corpus
    tokenizer: Tokenizer | None = None
    pairs: Path | None = None
    alignment: Alignment | None = None

    def digests(self) -> list[str]:
        """Return the hashes of all input files except the pictures and the tokenizer."""
        files = [self.corpus.captions_file, self.corpus.captions_file.with_name(WEIGHTS_FILE)]
        files += [self.pairs / PAIRS_FILE] if self.pairs else []
        if self.alignment:
            files.append(Path(self.alignment.embeddings, embeddings.FILE))
            files += [Path(self.alignment.views, views.FILE)] if self.alignment.views else []
        return [file_digest(file) for file in files if file.exists()]

    def train_captions(self) -> CaptionsByImage:
        captions = with_weights(self.corpus.split("train"), self.corpus.captions_file.parent)
        if self.alignment and len(pc.unique(captions["image_id"])) < 2:
            raise CutlineError(
                f"{self.corpus.path}: contrastive training needs two train pictures or more"
            )
        return CaptionsByImage(captions)

    def val_captions(self) -> CaptionsByImage | None:
        captions = self.corpus.split("val")
        if not len(captions):
            log.warning(
                "%s has no val split, so there will be no validation loss", self.corpus.path
            )
            return None
        ids = pc.unique(captions["image_id"])
        if len(ids) > MAX_VALIDATION_IMAGES:
            kept = ids.take(np.linspace(0, len(ids) - 1, MAX_VALIDATION_IMAGES, dtype=int))
            captions = captions.filter(pc.is_in(captions["image_id"], pa.array(kept)))
        return CaptionsByImage(captions)

    def batches(
        self,
        captions: CaptionsByImage,
        settings: BackboneSettings,
        scratch: Path,
        *,
        training: bool,
        for_device: bool = False,
    ) -> Batches:
        """Build the training or validation batches. `scratch` is the prefix of their files."""
        texts = None
        if self.alignment:  # A picture's vector is the mean of its captions'.
            caption_vectors = embeddings.stream_vectors(
                Path(self.alignment.embeddings), captions.caption_ids
            )
            pieces = (
                (captions.owners[at], v * captions.shares[at, None]) for at, v in caption_vectors
            )
            texts = VectorFile(scratch.with_suffix(".texts"), len(captions), pieces)
            if self.alignment.views:
                folder = Path(self.alignment.views)
                count = views.count_views(folder) if training else 1
                if settings.adapter and settings.adapter.views != "auto":
                    count = min(count, settings.adapter.views)
                features = views.map_views(folder, captions.ids, count, scratch)
                cached = CachedBatches if training else CachedValidation
                return cached(features, texts, settings, captions.weights)
        images = ImageFile(self.corpus.path, captions.ids.to_pylist(), scratch)
        kind = CaptionBatches if training else CaptionValidationBatches
        return kind(
            images, captions, self.tokenizer, settings, self.pairs, texts, for_device=for_device
        )


def build_model(
    settings: BackboneSettings, vocab_size: int, batches: Batches | None = None
) -> CaptionObjective:
    """Build the backbone with a head for each objective.

    The training `batches` give the means with which the text map is initialised.
    """
    head, losses = settings.head, settings.losses
    spec = HeadSpec(
        objective=next(iter(losses)),
        vocab_size=vocab_size,
        max_tokens=settings.max_tokens,
        width=head.width,
        layers=head.layers,
        heads=head.heads,
        dropout=head.dropout,
        init_std=head.init_std,
        multi_label=head.multi_label,
        temperature=head.temperature,
    )
    backbone = starting_backbone(settings)
    backbone.freeze(len(backbone.layers()) if settings.adapter else settings.train.frozen_layers)
    model = CaptionObjective(backbone, spec, losses)
    if "dce" in losses:
        given = settings.contrast
        model.add_dce(DceSpec(given.temperature, given.weight * losses["dce"], given.denominator))
    if batches is not None and batches.texts:
        mean, adapter = torch.from_numpy(batches.texts.sample().mean(0)), settings.adapter
        network = adapter if adapter and not adapter.ridge else None
        text_map = model.add_text_map(
            TextMapSpec(
                width=len(mean),
                hidden=network.hidden if network else 0,
                dropout=network.dropout if network else 0.0,
                adapter=bool(adapter),
                temperature=settings.contrastive.temperature,
                softness=settings.contrastive.softness,
                blocks=adapter.blocks if adapter else (),
            )
        )
        text_map.text_mean.copy_(mean)
        if isinstance(batches, CachedBatches):
            standardise(text_map, batches.features)
    return model
