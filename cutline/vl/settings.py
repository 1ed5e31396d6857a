"""Settings of the vision-language models, and of how they are trained."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from cutline.core.errors import CutlineError
from cutline.core.settings import (
    Count,
    Location,
    NonNegative,
    Positive,
    Seed,
    Settings,
    Share,
    Text,
    Texts,
    as_list,
    is_folder,
)
from cutline.learn.settings import ContrastSettings

BERTS = {"uniter": "google-bert/bert-base-cased", "vlbert": "google-bert/bert-base-uncased"}
# UNITER draws one task a step, by these weights. VL-BERT runs each that is not 0.
TASKS: dict[str, dict[str, float]] = {
    "uniter": {"itm": 3, "mlm": 4, "mrfr": 2, "mrc": 0, "mrc_kl": 2, "dce": 2},
    "vlbert": {"mlm": 1, "mvrc": 1},
}
CLASS_TASKS = ("mrc", "mrc_kl", "mvrc")

Beta = Annotated[float, Field(ge=0, lt=1)]
Tokens = Annotated[int, Field(ge=1, le=500)]


class ScheduleSettings(Settings):
    """Optimiser, schedule and batches, in pretraining and finetuning."""

    epochs: Positive = 5.0
    steps: Count | None = None  #: In place of `epochs`
    batch_size: Annotated[int, Field(ge=2)] = 64
    batch_tokens: Count | None = None  #: Tokens and regions, in place of `batch_size`
    optimizer: Literal["adamw", "sgd"] = "adamw"  #: Or `sgd`
    lr: Positive = 5e-5
    head_rate: Positive = 1.0  #: Times `lr`, for a task's new head
    betas: Annotated[list[Beta], Field(min_length=2, max_length=2)] = Field(default=[0.9, 0.98])
    epsilon: Positive = 1e-6
    weight_decay: NonNegative = 0.01
    warmup_share: Share = 0.05  #: Linear decay follows
    warmup_steps: Annotated[int, Field(ge=0)] | None = None  #: In place of the share
    #: Shares of the run at which to take a tenth of the rate, in place of that decay
    milestones: list[Share] = Field(default_factory=list)
    clip: Positive | None = 5.0
    dropout: Beta = 0.1
    feature_dropout: Beta = 0.0
    freeze_words: bool = False
    #: In finetuning, the checkpoints to choose from. 0 keeps the last.
    validations: Annotated[int, Field(ge=0)] = 5


def _as_weights(value: object) -> object:
    """Turn a list of corpora into a map with no weights, so that each counts by its size."""
    names = as_list(value)
    listed = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return dict.fromkeys(names) if isinstance(names, list) and listed else value


class VlSettings(Settings):
    """The architecture and pretraining settings of one vision-language model."""

    family: Literal["uniter", "vlbert"] = "uniter"  #: Or `vlbert`
    #: A hub name or folder. If unset, the family's BERT base.
    bert: Annotated[Text | None, Location("bert_folder", "./")] = None
    layers: Annotated[int, Field(ge=1, le=96)] | None = None  #: How many of its first to take
    #: Giving one starts from random weights
    width: Annotated[int, Field(ge=16, le=8192)] | None = None
    #: `first` for [CLS], or the `mean` of the tokens. If unset, what suits the starting weights.
    readout: Literal["first", "mean"] | None = None
    pixels: bool = False  #: Train VL-BERT's backbone too
    standardise: bool = True
    max_tokens: Tokens = 60
    max_regions: Count = 100
    max_length: Annotated[int, Field(ge=8)] | None = None  #: Of tokens and regions together
    #: A list, or a map from corpus to weight
    corpora: Annotated[dict[str, NonNegative | None], BeforeValidator(_as_weights)]
    #: Weights, in place of the family's
    objectives: dict[str, NonNegative] = Field(default_factory=dict)
    mask_share: Annotated[float, Field(gt=0, le=1)] = 0.15
    wra: NonNegative = 0.1
    contrast: ContrastSettings = ContrastSettings()
    train: ScheduleSettings = ScheduleSettings()

    @property
    def checkpoint(self) -> str:
        return self.bert or BERTS[self.family]

    @property
    def repository(self) -> str | None:
        return None if self.bert_folder else self.checkpoint

    @property
    def bert_folder(self) -> str | None:
        return self.bert if self.bert and is_folder(self.bert) else None

    @property
    def tasks(self) -> dict[str, float]:
        """The weight of each objective that is on, DCE aside."""
        weights = TASKS[self.family] | self.objectives
        return {name: weight for name, weight in weights.items() if weight and name != "dce"}

    @property
    def dce_weight(self) -> float:
        return (TASKS[self.family] | self.objectives).get("dce", 1)

    @property
    def used_corpora(self) -> list[str]:
        return [name for name, weight in self.corpora.items() if weight != 0]

    @model_validator(mode="after")
    def _fits_its_family(self) -> Self:
        if unknown := set(self.objectives) - set(TASKS[self.family]):
            known = ", ".join(TASKS[self.family])
            raise ValueError(f"objectives: {self.family} has no '{min(unknown)}', only {known}")
        if not self.tasks or not self.used_corpora:
            raise ValueError("needs a corpus and an objective with a weight above 0")
        if len({self.corpora[name] is None for name in self.used_corpora}) > 1:
            raise ValueError("corpora: give every corpus a weight, or none")
        if self.pixels and self.family != "vlbert":
            raise ValueError("pixels: only the family vlbert trains end to end")
        if self.width and self.width % max(2, self.width // 64):
            raise ValueError("width does not divide among attention heads; use a multiple of 64")
        return self


class VlEntry(VlSettings):
    """An entry of `vl`."""

    regions: Text
    start: Text | None = None  #: An entry of `vl` to go on from, built the same way
    text: Text | None = None  #: An entry of `texts`, for VL-BERT
    dce: Texts = Field(default_factory=list)  #: Entries of `pairs`
    seeds: Annotated[list[Seed], Field(min_length=1)] = Field(default=[0])  #: One run each

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.text and self.family != "vlbert":
            raise ValueError("text: only the family vlbert trains on text alone")
        if self.dce and not self.dce_weight:
            raise ValueError("objectives: gives dce no weight; to do without, set dce: []")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: holds a seed twice")
        return self

    def runs(self, name: str) -> dict[str, int]:
        """Return each run's name and seed. A single run has the entry's name."""
        lone = len(self.seeds) == 1
        return {name if lone else f"{name}-seed{seed}": seed for seed in self.seeds}

    @property
    def build(self) -> dict[str, object]:
        """The settings that two entries must share for one to load the other's weights."""
        keys = ("family", "checkpoint", "layers", "width", "readout", "pixels", "regions")
        return {key: getattr(self, key) for key in keys}

    def is_ablation_of(self, other: "VlEntry") -> bool:
        """Tell whether this is `other` with the same data and recipe, but no DCE."""

        def rest(entry: VlEntry) -> dict[str, object]:
            return entry.model_dump(exclude={"dce", "contrast", "seeds", "objectives"})

        alike = rest(self) == rest(other) and self.tasks == other.tasks
        return alike and bool(other.dce) and not self.dce


def require_classes(name: str, entry: VlEntry, why: str) -> None:
    if needy := [task for task in entry.tasks if task in CLASS_TASKS]:
        raise CutlineError(
            f"params.yaml: vl.{name}.objectives: {needy[0]} needs a class for each region, and "
            f"regions.{entry.regions} has none, as {why}; set objectives: {{{needy[0]}: 0}}"
        )
