"""Settings of an image backbone and its pretraining. The defaults are Kern's recipe."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from cutline.backbones.objectives.kinds import OBJECTIVES
from cutline.core.errors import suggest
from cutline.core.settings import (
    Count,
    Location,
    NonNegative,
    Positive,
    Seed,
    Settings,
    Share,
    Text,
    at_least,
)
from cutline.encoders.settings import DEFAULT_ENCODER
from cutline.learn.settings import ContrastSettings
from cutline.pictures.settings import AugmentSettings

WEIGHT_SUFFIXES = (".pth", ".pt", ".bin", ".ckpt", ".tar", ".safetensors")


def _main_objective(name: str) -> str:
    if name not in (known := [each for each in OBJECTIVES if each != "dce"]):
        raise ValueError(f"there is no such objective as '{name}'; {suggest(name, known)}")
    return name


class ContrastiveSettings(Settings):
    """The settings of the objective that aligns pictures with sentence embeddings."""

    encoder: Text = DEFAULT_ENCODER
    temperature: Positive = 0.1
    #: The temperature of the targets. At 0, only equal captions share one.
    softness: NonNegative = 0.1


class AdapterSettings(Settings):
    """A small network on the features of a frozen backbone, which are computed once."""

    hidden: Count = 1024
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    #: Of each train picture
    views: Annotated[int | Literal["auto"], BeforeValidator(at_least(1))] = "auto"
    ridge: bool = False  #: Fit a linear map in its place
    #: Of a ViT, from 1, whose mean patches are read too
    blocks: list[Count] = Field(default_factory=list)

    @field_validator("blocks")
    @classmethod
    def _in_order(cls, blocks: list[int]) -> list[int]:
        return sorted(set(blocks))


class HeadSettings(Settings):
    """The transformer that reads the caption."""

    width: Count = 1024
    layers: Count = 1
    attention_heads: Count | None = None  #: One for each 64 of `width`, if unset
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    #: Give a narrow head about 1 / √`width`, or it is slow to use the picture
    init_std: Positive = 0.02
    mask_share: Annotated[float, Field(gt=0, le=1)] = 0.15  #: For `mlm` and `mrm`
    multi_label: bool = False  #: For `tokens`: a sigmoid each, in place of one softmax
    temperature: Positive = 0.1  #: For `simclr`

    @property
    def heads(self) -> int:
        return self.attention_heads or max(1, self.width // 64)

    @model_validator(mode="after")
    def _divides(self) -> Self:
        if self.width % self.heads:
            raise ValueError(
                f"width {self.width} does not divide among {self.heads} attention_heads; "
                "use a multiple of 64"
            )
        return self


class TrainSettings(Settings):
    """Optimiser and schedule."""

    #: Like `batch_size`, which is global, it may be `auto`
    steps: Annotated[int | Literal["auto"], BeforeValidator(at_least(1))] = 200_000
    batch_size: Annotated[int | Literal["auto"], BeforeValidator(at_least(2))] = 256
    optimizer: Literal["sgd", "adamw"] = "sgd"  #: Or `adamw`, which needs rates near 0.001
    backbone_lr: NonNegative = 0.2
    head_lr: NonNegative = 0.001
    #: Each layer has this share of the rate of the one above
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    frozen_layers: Annotated[int, Field(ge=0)] = 0  #: From the stem
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9  #: Also AdamW's first beta
    weight_decay: NonNegative = 1e-4
    warmup_share: Share = 0.02  #: Cosine decay follows
    clip: Positive | None = 10.0  #: The largest gradient norm, or `null`
    lookahead_steps: Annotated[int, Field(ge=0)] = 5  #: 0 turns LookAhead off
    lookahead_alpha: Annotated[float, Field(gt=0, le=1)] = 0.5
    validations: Annotated[int, Field(ge=0)] = 20
    snapshots: Annotated[int, Field(ge=0)] = 0  #: How many earlier backbones to keep


class NetworkSettings(Settings):
    """A backbone before any pretraining of ours."""

    architecture: Text = "resnet50"  #: Any timm model, or a ResNet as `torchvision/NAME`
    #: A name or a file. If unset, random.
    weights: Annotated[Text | None, Location("weights_file")] = None
    weights_prefix: str | None = None  #: Where the backbone lies among a file's keys
    image_size: Annotated[int, Field(ge=32, le=2048)] = 224
    #: Like `std`, that of named weights or else ImageNet's, if unset
    mean: Annotated[list[Share], Field(min_length=3, max_length=3)] | None = None
    std: Annotated[list[Positive], Field(min_length=3, max_length=3)] | None = None
    seed: Seed = 0

    @property
    def repository(self) -> str | None:
        if not self.weights or self.weights_file or self.weights.startswith("torchvision/"):
            return None
        return self.weights if "/" in self.weights else f"timm/{self.weights}"

    @property
    def weights_file(self) -> str | None:
        """The value of `weights` if it is a file, or None if it names published weights."""
        return self.weights if (self.weights or "").lower().endswith(WEIGHT_SUFFIXES) else None


class TokenizerSettings(Settings):
    """The SentencePiece vocabulary."""

    vocab_size: Annotated[int, Field(ge=16, le=1_000_000)] = 10_000


class BackboneSettings(NetworkSettings, TokenizerSettings):
    """An entry of `backbones`. One with no corpus is a baseline, and is not trained."""

    corpus: Text | None = None  #: With none, the entry is a baseline and is not trained
    #: Or `mlm`, `tokens`, `mrm`, `contrastive` or `simclr`
    objective: Annotated[Text, AfterValidator(_main_objective)] = "bicaption"
    #: In its place, a map from several, and `dce`, to weights. 0 removes an inherited one.
    objectives: dict[str, NonNegative] = Field(default_factory=dict)
    contrastive: ContrastiveSettings = ContrastiveSettings()
    adapter: AdapterSettings | None = None  #: A map, even an empty one, freezes the backbone
    max_tokens: Annotated[int, Field(ge=3, le=512)] = 30
    dce: Text | None = None  #: An entry of `pairs` on the same corpus
    contrast: ContrastSettings = ContrastSettings()
    head: HeadSettings = HeadSettings()
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()

    @property
    def losses(self) -> dict[str, float]:
        """The weight of each objective that is turned on."""
        given = {"dce": 1.0} if self.dce else {}
        given |= (
            self.objectives
            if self.objectives.keys() - {"dce"}
            else {self.objective: 1.0} | self.objectives
        )
        return {name: given[name] for name in OBJECTIVES if given.get(name)}

    @property
    def reads_tokens(self) -> bool:
        return any(OBJECTIVES[name].head for name in self.losses)

    @model_validator(mode="after")
    def _objectives_fit(self) -> Self:
        if odd := sorted(self.objectives.keys() - set(OBJECTIVES)):
            raise ValueError(f"objectives has '{odd[0]}'; {suggest(odd[0], OBJECTIVES)}")
        if not self.losses.keys() - {"dce"}:
            raise ValueError("objectives needs a weight above 0 for one beside dce")
        if "dce" in self.losses and not self.dce:
            raise ValueError("objectives has dce, so dce has to name an entry of pairs")
        if self.corpus and self.adapter and list(self.losses) != ["contrastive"]:
            raise ValueError("an adapter is trained by the objective contrastive, and no other")
        if self.corpus and self.adapter and self.train.snapshots:
            raise ValueError("an adapter's backbone never changes; set train.snapshots to 0")
        return self
