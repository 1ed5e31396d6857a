"""What all settings share."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from cutline.core.addresses import is_address
from cutline.core.errors import CutlineError
from cutline.core.mistakes import explain


@dataclass(frozen=True)
class Location:
    """Marks a field that holds paths of the user's, which a workspace checks, links and tracks."""

    when: str | None = None  # the property that is set if it does, where it may hold a name
    prefix: str = ""  # what keeps a path from passing for a name on the hub


FILES = Location()


class Settings(BaseModel):
    """Frozen, strictly typed, and closed to unknown keys.

    A `#:` comment beside or above a field is its line in docs/params.md.
    """

    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def part_of(cls, whole: "Settings") -> Self:
        """Take this class's fields from a subclass's, so that a stage sees only its own."""
        return cls(**{name: getattr(whole, name) for name in cls.model_fields})

    @property
    def repository(self) -> str | None:
        """The model on the hub that these settings name."""
        return None

    def repositories(self) -> set[str]:
        """Return the hub repositories that these settings, and those nested in them, name."""
        inner = (value.repositories() for _, value in self if isinstance(value, Settings))
        return set(filter(None, [self.repository])).union(*inner)

    def with_paths(self, change: Callable[[str, str], str], key: str = "") -> Self:
        """A copy in which `change(key, path)` has replaced each path, however deep it lies."""

        def changed(value: Any, place: str, mark: Location | None) -> Any:
            if isinstance(value, Settings):
                return value.with_paths(change, f"{place}.")
            if isinstance(value, dict):
                return {
                    name: changed(item, f"{place}.{name}", mark) for name, item in value.items()
                }
            if not mark or not value or (mark.when and not getattr(self, mark.when)):
                return value
            if isinstance(value, list):
                return [changed(item, place, mark) for item in value]
            return value if is_address(value) else mark.prefix + change(place, value)

        updates = {}
        for name, field in type(self).model_fields.items():
            mark = next((each for each in field.metadata if isinstance(each, Location)), None)
            updates[name] = changed(getattr(self, name), key + name, mark)
        return self.model_copy(update={n: v for n, v in updates.items() if v != getattr(self, n)})

    def paths(self) -> list[tuple[str, str]]:
        """Each path in them, after its key."""
        keyed_paths = []

        def note(key: str, path: str) -> str:
            keyed_paths.append((key, path))
            return path

        self.with_paths(note)
        return keyed_paths


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def at_least(least: int) -> Callable[[object], object]:
    """Make a validator for a count that may also be `auto`, with one message for both."""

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


Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build settings from a function's arguments, with the messages that params.yaml gets."""
    try:
        return model.model_validate_json(json.dumps(values, default=str))
    except ValidationError as error:
        raise CutlineError(explain(error, model, values)) from None


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Maps merge deeply; anything else, lists included, is replaced."""
    merged = dict(base)
    for key, value in changes.items():
        both_maps = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_maps else value
    return merged


def switch(value: object) -> object:
    """Read `true` as a map with default settings, and `false` as none."""
    return ({} if value else None) if isinstance(value, bool) else value
