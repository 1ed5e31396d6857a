"""Settings of event data, the causality matrix, pair mining and DCE."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cutline.core.settings import Count, Positive, Seed, Settings, Share, Text
from cutline.corpus.settings import TableSettings
from cutline.encoders.settings import DEFAULT_ENCODER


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


class ContrastSettings(Settings):
    """The DCE loss, for backbones and vision-language models alike."""

    temperature: Positive = 0.07
    weight: Positive = 1.0
    denominator: Literal["all", "negatives", "literal"] = "all"
    share: Annotated[float, Field(gt=0, le=1)] = 0.5  # of a batch's examples, which are anchors

    def anchors(self, batch_size: int) -> int:
        return max(2, round(self.share * batch_size))
