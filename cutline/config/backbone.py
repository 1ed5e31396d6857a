"""Settings of an image backbone and its pretraining. The defaults are Kern's recipe."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from cutline.config.base import Count, NonNegative, Positive, Seed, Settings, Share, Text
from cutline.config.dce import ContrastSettings

WEIGHT_SUFFIXES = (".pth", ".pt", ".bin", ".ckpt", ".tar", ".safetensors")


def _ascending(bounds: list[float]) -> list[float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the range as [low, high]")
    return bounds


Range = Annotated[list[Positive], Field(min_length=2, max_length=2), AfterValidator(_ascending)]


class HeadSettings(Settings):
    """The transformer that reads the caption."""

    width: Count = 1024
    layers: Count = 1
    attention_heads: Count | None = None  # one for each 64 of width
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    init_std: Positive = 0.02
    mask_share: Annotated[float, Field(gt=0, le=1)] = 0.15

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


class AugmentSettings(Settings):
    """Random changes to a training picture."""

    crop_area: Range = Field(default_factory=lambda: [0.2, 1.0])
    crop_aspect: Range = Field(default_factory=lambda: [0.75, 1.333])
    flip: Share = 0.5
    jitter: Share = 0.8
    brightness: Share = 0.4
    contrast: Share = 0.4
    saturation: Share = 0.4
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0.1

    @model_validator(mode="after")
    def _inside(self) -> Self:
        if self.crop_area[1] > 1:
            raise ValueError("crop_area is a share of the picture, so at most 1")
        return self


class TrainSettings(Settings):
    """Optimiser and schedule."""

    steps: Count = 200_000
    batch_size: Annotated[int, Field(ge=2)] = 256
    optimizer: Literal["sgd", "adamw"] = "sgd"
    backbone_lr: NonNegative = 0.2
    head_lr: NonNegative = 0.001
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegative = 1e-4
    warmup_share: Share = 0.02
    clip: Positive | None = 10.0
    lookahead_steps: Annotated[int, Field(ge=0)] = 5
    lookahead_alpha: Annotated[float, Field(gt=0, le=1)] = 0.5
    validations: Annotated[int, Field(ge=0)] = 20
    snapshots: Annotated[int, Field(ge=0)] = 0


class NetworkSettings(Settings):
    """A backbone before any pretraining of ours."""

    architecture: Text = "resnet50"
    weights: Text | None = None
    weights_prefix: str | None = None
    image_size: Annotated[int, Field(ge=32, le=2048)] = 224
    mean: Annotated[list[Share], Field(min_length=3, max_length=3)] | None = None
    std: Annotated[list[Positive], Field(min_length=3, max_length=3)] | None = None
    seed: Seed = 0

    @property
    def weights_file(self) -> str | None:
        """`weights`, if it is a file rather than the name of published weights."""
        return self.weights if (self.weights or "").lower().endswith(WEIGHT_SUFFIXES) else None


class TokenizerSettings(Settings):
    """The SentencePiece vocabulary."""

    vocab_size: Annotated[int, Field(ge=16, le=1_000_000)] = 10_000


class BackboneSettings(NetworkSettings, TokenizerSettings):
    """An entry of `backbones`. One with no corpus is a baseline, and is not trained."""

    corpus: Text | None = None
    objective: Literal["bicaption", "mlm", "tokens"] = "bicaption"
    max_tokens: Annotated[int, Field(ge=3, le=512)] = 30
    dce: Text | None = None  # an entry of `pairs`
    contrast: ContrastSettings = ContrastSettings()
    head: HeadSettings = HeadSettings()
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()
