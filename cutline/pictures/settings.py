"""Settings of augmentation."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from cutline.core.settings import Positive, Settings, Share


def _ascending(bounds: list[float]) -> list[float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the range as [low, high]")
    return bounds


Range = Annotated[list[Positive], Field(min_length=2, max_length=2), AfterValidator(_ascending)]


class AugmentSettings(Settings):
    """Random changes to a training picture."""

    crop_area: Range = Field(default_factory=lambda: [0.2, 1.0])
    crop_aspect: Range = Field(default_factory=lambda: [0.75, 1.333])
    flip: Share = 0.5  #: Like `jitter`, a chance
    turn: bool = False  #: By quarters, for pictures that have no up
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
