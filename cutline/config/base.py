"""What all settings share."""

import json
from collections.abc import Callable
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Settings(BaseModel):
    """Frozen, strictly typed, and closed to unknown keys."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def part_of(cls, whole: "Settings") -> Self:
        """This class's share of a subclass's settings, so that a stage sees only its own."""
        return cls(**{name: getattr(whole, name) for name in cls.model_fields})

    @property
    def repository(self) -> str | None:
        """The model on the hub that these settings name."""
        return None

    def repositories(self) -> set[str]:
        """Its own, and those of the settings in it."""
        inner = (value.repositories() for _, value in self if isinstance(value, Settings))
        return set(filter(None, [self.repository])).union(*inner)


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def at_least(least: int) -> Callable[[object], object]:
    """For a count that may also be `auto`, with one message for both."""

    def check(value: object) -> object:
        if value != "auto" and (type(value) is not int or value < least):
            given = json.dumps(value, default=str)
            raise ValueError(f"should be auto or an integer of {least} or more, not {given:.60}")
        return value

    return check


def is_folder(model: str) -> bool:
    """Whether a model is named by its path. A name on the hub has at most one slash."""
    return model.startswith((".", "/", "~", "input/")) or model.count("/") > 1 or "\\" in model


Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]  # one string, or a list of them
Count = Annotated[int, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
