"""Write params.md from the settings: their defaults, and the `#:` comments on their fields.

python docs/make_params.py
"""

import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import get_args

from pydantic import BaseModel

from cutline.features import TASK_KINDS, Params

PAGE = Path(__file__).with_name("params.md")
HEAD = """# Params

<!-- Written by make_params.py from the settings. Edit their comments, not this file. -->

`params.yaml` holds every choice of a run. Apart from `report` and `demo`, each section maps
names to entries. A name starts with a letter, and has letters, digits, `_` and `-`. Entries take:

- `extends`: inherit from another entry of the section. Maps merge deeply, and lists replace.
- `enabled`: `false` switches it off, with all that needs it. Heirs do not inherit this.

Paths start from the workspace, where `input` leads to your `--data` folder. YAML aliases and merge
keys are refused, because `dvc exp run -S` writes through them. Defaults stand in brackets.
"""


def described(model: type[BaseModel], name: str) -> str:
    for owner in model.__mro__:
        if name in vars(owner).get("__annotations__", {}):
            above, beside = re.search(
                rf"(?m)((?:^    #: .*\n)*)^    {name}: [^#\n]*(#: .*)?", inspect.getsource(owner)
            ).groups("")
            if text := " ".join((above + beside).replace("#:", "").split()):
                return text
    return ""


def settings_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from settings_in(inner)


def default_of(model: type[BaseModel], name: str) -> str:
    field = model.model_fields[name]
    if field.is_required():
        return " (required)"
    value = field.get_default(call_default_factory=True)
    is_empty = value in (None, [], {}) or isinstance(value, BaseModel)
    return "" if is_empty else f" ({json.dumps(value).replace(chr(34), '')})"


def listed(model: type[BaseModel], place: str, seen: dict[type, str]) -> Iterator[str]:
    """Keys that an earlier section has listed are referred to, unless their defaults differ."""
    if model in seen:
        yield f"As in `{seen[model]}`.\n"
        return
    names = [name for name in model.model_fields if name != "kind" or "," not in place]
    if base := next((each for each in model.__mro__ if each in seen and each.model_fields), None):
        same = [n for n in base.model_fields if default_of(base, n) == default_of(model, n)]
        shared = [name for name in names if name in same]
        if len(shared) > 3:
            yield f"As in `{seen[base]}`, from `{shared[0]}` to `{shared[-1]}`, and:\n"
            names = [name for name in names if name not in shared]
    seen |= {each: place for each in model.__mro__ if hasattr(each, "model_fields")} | seen
    keys = {name: f"`{name}`{default_of(model, name)}" for name in names}
    lines = []
    for text, group in groupby(names, lambda name: described(model, name)):
        lines.append(", ".join(map(keys.__getitem__, group)) + f": {text}" * bool(text))
    options = {"initial_indent": "- ", "subsequent_indent": "  ", "break_on_hyphens": False}
    yield "\n".join(textwrap.fill(each, 100, **options) for each in lines) + "\n"
    for name in names:
        for inner in settings_in(model.model_fields[name].annotation):
            yield f"### {(inside := f'{place.rpartition(chr(32))[2]}.{name}')}\n"
            yield from listed(inner, inside, seen)


def page() -> str:
    parts, seen = [HEAD], dict[type, str]()
    for section in sorted(Params.model_fields, key=lambda name: name != "corpora"):
        models = {f"tasks, of kind {kind}": model for kind, model in TASK_KINDS.items()}
        if section != "tasks":
            models = {section: next(settings_in(Params.model_fields[section].annotation))}
        for title, model in models.items():
            parts += [f"## {title}\n", *listed(model, title, seen)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
