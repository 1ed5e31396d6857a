"""Read params.yaml: resolve `extends`, check every key, and drop what is switched off."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, ScalarEvent

from cutline.core.errors import CutlineError, suggest
from cutline.core.mistakes import explain
from cutline.core.settings import merge
from cutline.features import BUILT_IN, SECTIONS, SUPERSEDES, TASK_KINDS, Params

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
MAX_BYTES = 1 << 20
PARAMS = Path("params.yaml")
_OPTIONAL = ("models", "files", "sets")  # fields whose entry can do without what they name


@dataclass(frozen=True)
class Resolved:
    """The validated params with only the enabled entries, and why each other entry is off.

    An *entry* is one named item of a section, and its key is SECTION.NAME.
    """

    params: Params
    off: dict[str, str]


def load_params(path: Path) -> Resolved:
    try:
        return resolve(_read(path))
    except CutlineError as error:
        raise CutlineError(f"{path.name}: {error}") from None


def resolve(raw: Mapping[str, Any]) -> Resolved:
    """Turn the plain contents of a params file into checked settings."""
    tree = {key: value for key, value in raw.items() if value is not None}
    off = {}
    for section in SECTIONS:
        entries = tree.get(section, {})
        _check_entries(section, entries)
        entries = BUILT_IN.get(section, {}) | entries
        tree[section] = {name: _inherit(section, entries, name, ()) for name in entries}
        for name, entry in entries.items():
            if not entry.get("enabled", True):
                off[f"{section}.{name}"] = "enabled is false"
    for name, task in tree["tasks"].items():
        if (kind := str(task.setdefault("kind", "probe"))) not in TASK_KINDS:
            raise CutlineError(f"tasks.{name}.kind: no kind '{kind}'; {suggest(kind, TASK_KINDS)}")
    try:
        params = Params.model_validate_json(json.dumps(tree, default=str))
    except ValidationError as error:
        raise CutlineError(explain(error, Params, raw, TASK_KINDS)) from None
    off = _switched_off(params, off)
    on = {
        section: {n: e for n, e in getattr(params, section).items() if f"{section}.{n}" not in off}
        for section in SECTIONS
    }
    return Resolved(params.model_copy(update=on), off)


def _switched_off(params: Params, off: dict[str, str]) -> dict[str, str]:
    """Extend `off` by every entry that depends on one in it, and check that references exist."""
    off = dict(off)
    references = [each for feature in params.features() for each in feature.references()]
    for entry, field, section, target in references:
        known = getattr(params, section)
        if target not in known:
            raise CutlineError(
                f"{entry}.{field}: '{target}' is not in {section}; {suggest(target, known)}"
            )
    needs = [(entry, f"{s}.{t}") for entry, field, s, t in references if field not in _OPTIONAL]
    while lacking := [(entry, need) for entry, need in needs if need in off and entry not in off]:
        off[lacking[0][0]] = f"needs {lacking[0][1]}"
    return off


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise CutlineError("not found; work in a workspace, or make one with `cutline init DIR`")
    if path.stat().st_size > MAX_BYTES:
        raise CutlineError("is larger than 1 MB")
    data = path.read_bytes()
    try:
        for event in YAML(typ="safe", pure=True).parse(data):
            # `dvc exp run -S` writes through shared nodes, and so changes other entries too.
            merges = isinstance(event, ScalarEvent) and event.value == "<<" and not event.style
            if merges or isinstance(event, AliasEvent):
                raise CutlineError(
                    f"line {event.start_mark.line + 1}: YAML merge keys and aliases give wrong "
                    "values under `dvc exp run -S`; inherit with `extends: NAME`"
                )
        tree = YAML(typ="safe", pure=True).load(data) or {}
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}: " if mark else ""
        raise CutlineError(f"{place}{getattr(error, 'problem', None) or error}") from None
    if not isinstance(tree, dict):
        raise CutlineError(f"should be a map with sections such as {', '.join(SECTIONS)}")
    return tree


def _check_entries(section: str, entries: object) -> None:
    if not isinstance(entries, dict):
        raise CutlineError(f"{section}: should be a map from names to settings")
    for name, entry in entries.items():
        if not isinstance(name, str) or not NAME.fullmatch(name):
            raise CutlineError(
                f"{section}.{name}: a name starts with a letter and has up to 64 letters, "
                "digits, _ or -, and no dots"
            )
        if not isinstance(entry, dict):
            raise CutlineError(f"{section}.{name}: should be a map of settings, or {{}}")
        if not isinstance(entry.get("enabled", True), bool):
            raise CutlineError(f"{section}.{name}.enabled: should be true or false")


def _inherit(
    section: str, entries: Mapping[str, Any], name: str, heirs: tuple[str, ...]
) -> dict[str, Any]:
    """Return an entry merged over those that it `extends`. `enabled` is not inherited.

    `heirs` are the entries that led here, by which a cycle is detected.
    """
    stated = {
        key: value for key, value in entries[name].items() if key not in ("extends", "enabled")
    }
    parent = entries[name].get("extends")
    if parent is None:
        return stated
    key = f"{section}.{name}.extends"
    if not isinstance(parent, str) or parent not in entries:
        raise CutlineError(f"{key}: no entry '{parent}'; {suggest(str(parent), entries)}")
    if parent in (*heirs, name):
        raise CutlineError(f"{key}: goes in a circle: {' > '.join((*heirs, name, parent))}")
    inherited = _inherit(section, entries, parent, (*heirs, name))
    # Stating the first key of such a pair drops an inherited value of the second.
    if (keys := SUPERSEDES.get(section)) and keys[0] in stated:
        inherited.pop(keys[1], None)
    return merge(inherited, stated)
