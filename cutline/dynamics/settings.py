"""Settings of event data, the causality matrix, pair mining and DCE."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cutline.core.settings import Count, Positive, Seed, Settings, Share, Text
from cutline.corpus.settings import TableSettings
from cutline.encoders.settings import DEFAULT_ENCODER


class EventsSettings(TableSettings):
    """An entry of `events`."""

    keep_splits: bool = True
    #: Of the sequences, if the source gives no splits
    val_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    max_reject_share: Share = 0.5
    sequence_column: Text | None = None
    position_column: Text | None = None
    text_column: Text | None = None


class CausalitySettings(Settings):
    """The settings for learning the causality matrix W."""

    epochs: Count = 6
    batch_size: Annotated[int, Field(ge=2, le=16384)] = 512
    lr: Positive = 0.001
    #: A tenth of the rate after each so many, in place of a cosine
    decay_epochs: Count | None = None
    temperature: Positive = 0.05
    reversed_negative: bool = True  #: A pair in the wrong order is a negative
    #: Or `mean_of_ratios`, the paper's
    delta: Literal["ratio_of_means", "mean_of_ratios"] = "ratio_of_means"
    #: Of the training data, each one more run
    shares: list[Annotated[float, Field(gt=0, lt=1)]] = Field(default=[0.05, 0.2, 0.5])
    seed: Seed = 0


class MetricEntry(CausalitySettings):
    """An entry of `metrics`."""

    events: Text  #: An entry of `events`, or of `sequences`
    encoder: Text = DEFAULT_ENCODER
    #: An entry of `regions`, to learn from the pictures of `sequences` in place of their sentences
    regions: Text | None = None


class MiningSettings(Settings):
    """The settings of the nearest-neighbour search that mines pairs."""

    #: Or `directed`, or a control: `caption` or `random`
    similarity: Literal["dcs", "directed", "caption", "random"] = "dcs"
    top_k: Annotated[int, Field(ge=1, le=100)] = 1  #: Up to 100
    approximate: bool = False
    probes: Annotated[int, Field(ge=1, le=2048)] = 32
    seed: Seed = 0

    @property
    def needs_metric(self) -> bool:
        return self.similarity in ("dcs", "directed")


class PairsEntry(MiningSettings):
    """An entry of `pairs`."""

    corpus: Text  #: An entry of `corpora`, or of `sequences`
    metric: Text | None = None  #: Required for `dcs` and `directed`
    encoder: Text | None = None  #: The metric's, or else `minilm`, if unset

    @model_validator(mode="after")
    def _dcs_has_a_metric(self) -> Self:
        if self.needs_metric and not self.metric:
            raise ValueError("metric is required, unless similarity is caption or random")
        return self
