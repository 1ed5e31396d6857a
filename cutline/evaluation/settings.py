"""Settings of the tasks that evaluate image models."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from cutline.core.settings import (
    Count,
    NonNegative,
    Positive,
    Seed,
    Settings,
    Text,
    Texts,
    switch,
)
from cutline.encoders.settings import ScorerSettings
from cutline.pictures.settings import AugmentSettings


class SgdProbeSettings(Settings):
    """Kern's probe (section 2.5.2): a linear layer trained on augmented pictures."""

    epochs: Count = 100
    batch_size: Count = 256
    lr: Positive = 0.3
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegative = 0.0
    augment: AugmentSettings = AugmentSettings()


class ProbeSettings(Settings):
    """The settings of a linear probe on one model."""

    protocol: Literal["logistic", "sgd"] = "logistic"  #: Or `sgd`, the thesis's
    #: Inverse regularisation strengths to choose from
    c: Annotated[list[Positive], Field(min_length=1)] = Field(
        default_factory=lambda: [0.001, 0.01, 0.1, 1.0]
    )
    score_on: Annotated[list[Literal["val", "test"]], Field(min_length=1)] = Field(
        default=["val", "test"]
    )
    shots: list[Count] = Field(default_factory=lambda: [5])
    draws: Annotated[int, Field(ge=2)] = 20
    snapshots: bool = False  #: Also probe the earlier backbones
    seed: Seed = 0
    sgd: SgdProbeSettings = SgdProbeSettings()


class ProbeTask(ProbeSettings):
    """An entry of `tasks`."""

    kind: Literal["probe"] = "probe"
    labelled: Text
    #: Entries of `backbones` or, unless the protocol is `sgd`, of `adapted`. All, if unset.
    models: Texts | None = None

    @property
    def data(self) -> tuple[str, str, str]:
        """The key that names its data, the section, and the entry."""
        return "labelled", "labelled", self.labelled


class MatchSettings(Settings):
    """The split and the gallery size of a retrieval task."""

    score_on: Literal["val", "test"] = "test"
    gallery: Annotated[int, Field(ge=2, le=20_000)] = 1000  #: The most pictures


class MatchTask(MatchSettings):
    """An entry of `tasks`: retrieval between held-out pictures and their captions."""

    kind: Literal["match"] = "match"
    corpus: Text
    models: Texts | None = None  #: All that read text, if unset
    baseline: Text | None = None  #: The one that the others have to beat
    #: `true` also scores SigLIP
    reference: Annotated[ScorerSettings | None, BeforeValidator(switch)] = None

    @property
    def data(self) -> tuple[str, str, str]:
        return "corpus", "corpora", self.corpus
