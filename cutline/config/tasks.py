"""Settings of the tasks that judge models, and of the report."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from cutline.config.alignment import ScorerSettings
from cutline.config.backbone import AugmentSettings
from cutline.config.base import Count, NonNegative, Positive, Seed, Settings, Share, Text, Texts


class SgdProbeSettings(Settings):
    """Kern's probe (section 2.5.2): a linear layer trained on augmented pictures."""

    epochs: Count = 100
    batch_size: Count = 256
    lr: Positive = 0.3
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegative = 0.0
    augment: AugmentSettings = AugmentSettings()


class ProbeSettings(Settings):
    """How one model is probed."""

    protocol: Literal["logistic", "sgd"] = "logistic"
    c: Annotated[list[Positive], Field(min_length=1)] = Field(
        default_factory=lambda: [0.001, 0.01, 0.1, 1.0]
    )
    score_on: Annotated[list[Literal["val", "test"]], Field(min_length=1)] = Field(
        default=["val", "test"]
    )
    shots: list[Count] = Field(default_factory=lambda: [5])
    draws: Annotated[int, Field(ge=2)] = 20
    snapshots: bool = False
    seed: Seed = 0
    sgd: SgdProbeSettings = SgdProbeSettings()


class ProbeTask(ProbeSettings):
    """An entry of `tasks`."""

    kind: Literal["probe"] = "probe"
    labelled: Text
    models: Texts | None = None  # every backbone


class MatchSettings(Settings):
    score_on: Literal["val", "test"] = "test"
    gallery: Annotated[int, Field(ge=2, le=20_000)] = 1000


class MatchTask(MatchSettings):
    """An entry of `tasks`: retrieval between held-out pictures and their captions."""

    kind: Literal["match"] = "match"
    corpus: Text
    models: Texts | None = None  # every backbone with the objective contrastive
    baseline: Text | None = None  # one of them, which the others have to beat
    reference: ScorerSettings | None = None

    @field_validator("reference", mode="before")
    @classmethod
    def _switch(cls, value: object) -> object:
        return ({} if value else None) if isinstance(value, bool) else value


class Published(Settings):
    """Figures from a paper, shown apart from the run's own."""

    source: Text
    note: str = ""
    top1: dict[str, Share]


class ReportSettings(Settings):
    """The `report` section."""

    title: Text = "cutline report"
    notes: Texts = Field(default_factory=list)
    examples: Annotated[int, Field(ge=0, le=100)] = 5
    beams: Annotated[int, Field(ge=1, le=64)] = 5
    umap_points: Annotated[int, Field(ge=0, le=10_000)] = 1000
    published: list[Published] = Field(default_factory=list)


class DemoSettings(Settings):
    """The `demo` section: how much synthetic data to draw."""

    captioned: Annotated[int, Field(ge=20)] = 2000
    labelled: Annotated[int, Field(ge=24)] = 600
    magazine: Annotated[int, Field(ge=0)] = 0
    stories: Annotated[int, Field(ge=0)] = 0
    questions: Annotated[int, Field(ge=0)] = 0
    choices: Annotated[int, Field(ge=0)] = 0
    clips: Annotated[int, Field(ge=0)] = 0
    seed: Seed = 0
