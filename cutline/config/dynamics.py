"""Settings of sentence encoders, event data, the causality matrix, and pair mining."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cutline.config.base import Count, Positive, Seed, Settings, Share, Text, Texts, is_folder
from cutline.config.data import TableSettings

DEFAULT_ENCODER = "minilm"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def encoder_repository(model: str) -> str | None:
    if is_folder(model):
        return None
    return model if "/" in model else f"sentence-transformers/{model}"


class EncoderSettings(Settings):
    """An entry of `encoders`. With `vectors`, nothing is run: `model` names their maker."""

    model: Text
    vectors: Texts = Field(default_factory=list)

    @property
    def repository(self) -> str | None:
        return None if self.vectors else encoder_repository(self.model)

    @property
    def folder(self) -> str | None:
        return self.model if is_folder(self.model) and not self.vectors else None

    @property
    def name(self) -> str:
        """The same for a model's two names on the hub."""
        return self.model.removeprefix("sentence-transformers/")


class EventsSettings(TableSettings):
    """An entry of `events`."""

    keep_splits: bool = True
    val_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    max_reject_share: Share = 0.5
    sequence_column: Text | None = None
    position_column: Text | None = None
    text_column: Text | None = None


class CausalitySettings(Settings):
    """How W is learned."""

    epochs: Count = 6
    batch_size: Annotated[int, Field(ge=2, le=16384)] = 512
    lr: Positive = 0.001
    decay_epochs: Count | None = None  # a tenth of the rate after each so many; else a cosine
    temperature: Positive = 0.05
    reversed_negative: bool = True
    delta: Literal["ratio_of_means", "mean_of_ratios"] = "ratio_of_means"
    shares: list[Annotated[float, Field(gt=0, lt=1)]] = Field(default=[0.05, 0.2, 0.5])
    seed: Seed = 0


class MetricEntry(CausalitySettings):
    """An entry of `metrics`."""

    events: Text
    encoder: Text = DEFAULT_ENCODER


class MiningSettings(Settings):
    """How pairs are found."""

    similarity: Literal["dcs", "caption", "random"] = "dcs"
    top_k: Annotated[int, Field(ge=1, le=100)] = 1
    approximate: bool = False
    probes: Annotated[int, Field(ge=1, le=2048)] = 32
    seed: Seed = 0


class PairsEntry(MiningSettings):
    """An entry of `pairs`."""

    corpus: Text
    metric: Text | None = None
    encoder: Text | None = None  # the metric's

    @model_validator(mode="after")
    def _dcs_has_a_metric(self) -> Self:
        if self.similarity == "dcs" and not self.metric:
            raise ValueError("metric is required, unless similarity is caption or random")
        return self
