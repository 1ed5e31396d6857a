"""Settings of training against a sentence encoder, and of the filter for wrong captions."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from cutline.config.base import (
    Count,
    NonNegative,
    Positive,
    Settings,
    Share,
    Text,
    at_least,
    is_folder,
)
from cutline.config.dynamics import DEFAULT_ENCODER

SIGLIP = "google/siglip-base-patch16-224"


class ContrastiveSettings(Settings):
    encoder: Text = DEFAULT_ENCODER
    temperature: Positive = 0.1
    softness: NonNegative = 0.1  # the temperature of the targets; at 0, only equal captions share


class AdapterSettings(Settings):
    """A small network on the features of a frozen backbone, which are computed once."""

    hidden: Count = 1024
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    views: Annotated[int | Literal["auto"], BeforeValidator(at_least(1))] = "auto"
    ridge: bool = False  # a fitted linear map in its place, as a baseline
    blocks: list[Count] = Field(default_factory=list)  # of a ViT, read beside its pooled features

    @field_validator("blocks")
    @classmethod
    def _in_order(cls, blocks: list[int]) -> list[int]:
        return sorted(set(blocks))


class ScorerSettings(Settings):
    """A pretrained image-text model."""

    model: Text = SIGLIP

    @property
    def repository(self) -> str | None:
        return None if self.folder else self.model

    @property
    def folder(self) -> str | None:
        return self.model if is_folder(self.model) else None


class FilterSettings(ScorerSettings):
    threshold: Share = 0.7
    weight: Annotated[float, Field(ge=0, lt=1)] = 0.0  # of a pair under it; 0 drops the pair
