"""Reword pydantic's validation errors as messages about the keys of params.yaml."""

import json
import re
from collections.abc import Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from cutline.core.errors import suggest


def explain(
    error: ValidationError,
    model: type[BaseModel],
    raw: Mapping[str, Any],
    kinds: Mapping[str, type[BaseModel]] | None = None,
) -> str:
    """Turn a validation error into one line for each mistake.

    A mistake is listed under the key where it was typed, and not again under the entries that
    extend that one.

    `kinds` is given for a whole params file. It holds the settings of each kind of task.
    """
    lines: dict[tuple[str, ...], str] = {}
    mistakes = []
    for item in error.errors():
        # A union adds the names of its members, such as "list[str]", to the place.
        place = [str(part) for part in item["loc"] if not re.search(r"\[|-str$", str(part))]
        # A task's place is tasks, its name, its kind, ..., and the user typed no key for the kind.
        kind = kinds[place.pop(2)] if kinds and place[0] == "tasks" else None
        mistakes.append((item, place, kind))
    for item, place, kind in sorted(mistakes, key=lambda each: not _typed_at(raw, each[1])):
        if item["type"] == "extra_forbidden":
            known = _keys(kind, place[2:-1]) if kind else _keys(model, place[:-1])
            known += ["extends", "enabled"] if kinds and len(place) == 3 else []
            problem = f"unknown key; {suggest(place[-1], known)}"
        elif item["type"] == "missing":
            problem = "is required"
        elif item["type"] == "value_error":
            problem = item["msg"].removeprefix("Value error, ")
        else:
            problem = f"{item['msg'].removeprefix('Input ')}, not {json.dumps(item['input']):.60}"
        # Without section and entry name, an inherited mistake is the same key as its original.
        within_entry = place[2:] if len(place) > 2 else place
        lines.setdefault((*within_entry, problem), f"{'.'.join(place) or 'settings'}: {problem}")
    return "\n  ".join(lines.values())


def _typed_at(raw: Any, place: list[str]) -> bool:
    """Tell whether the user wrote this path of keys in the raw params, and did not inherit it."""
    for part in place:
        if not isinstance(raw, Mapping):
            break
        if part not in raw:
            return False
        raw = raw[part]
    return True


def _keys(model: type[BaseModel], place: list[str]) -> list[str]:
    """List the keys allowed at a path of keys. Entry names and list indices in it are skipped."""
    parts = iter(place)
    for part in parts:
        annotation = model.model_fields[part].annotation
        if getattr(annotation, "__origin__", None) in (dict, list):
            next(parts, None)
        options = (annotation, *get_args(annotation))
        model = next(o for o in options if isinstance(o, type) and issubclass(o, BaseModel))
    return list(model.model_fields)
