"""The inputs of feature caching and of pretraining, as plain records.

A stage inherits its fields from its job, so the code that does the work imports no stage.
"""

from typing import Literal

from cutline.backbones.settings import NetworkSettings
from cutline.core.settings import Settings
from cutline.core.stage import In, Out
from cutline.encoders.settings import EncoderSettings
from cutline.pictures.settings import AugmentSettings


class Alignment(Settings):
    """The inputs of the contrastive objective: a sentence encoder and the captions' embeddings."""

    encoder: EncoderSettings
    embeddings: In
    views: In | None = None  # for an adapter


class ViewsJob(Settings):
    """The frozen network, the corpus, and the augmented views whose features are cached."""

    out: Out
    network: NetworkSettings
    augment: AugmentSettings
    views: int | Literal["auto"]
    blocks: list[int] = []
    corpus: In
