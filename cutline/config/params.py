"""Read params.yaml: resolve `extends`, check every key, and drop what is switched off."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, Field, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, ScalarEvent

from cutline.config.backbone import BackboneSettings
from cutline.config.base import Settings
from cutline.config.corpus import CorpusEntry
from cutline.config.data import LabelledEntry
from cutline.config.dynamics import (
    DEFAULT_ENCODER,
    MINILM,
    EncoderSettings,
    EventsSettings,
    MetricEntry,
    PairsEntry,
)
from cutline.config.site import SiteSettings
from cutline.config.tasks import DemoSettings, ProbeTask, ReportSettings
from cutline.errors import CutlineError, suggest

SECTIONS = (
    "sites",
    "corpora",
    "labelled",
    "backbones",
    "tasks",
    "encoders",
    "events",
    "metrics",
    "pairs",
)
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
MAX_BYTES = 1 << 20

Model = TypeVar("Model", bound=BaseModel)


class Params(Settings):
    """Every choice of a run."""

    demo: DemoSettings | None = None
    sites: dict[str, SiteSettings] = Field(default_factory=dict)
    corpora: dict[str, CorpusEntry] = Field(default_factory=dict)
    labelled: dict[str, LabelledEntry] = Field(default_factory=dict)
    backbones: dict[str, BackboneSettings] = Field(default_factory=dict)
    tasks: dict[str, ProbeTask] = Field(default_factory=dict)
    encoders: dict[str, EncoderSettings] = Field(default_factory=dict)
    events: dict[str, EventsSettings] = Field(default_factory=dict)
    metrics: dict[str, MetricEntry] = Field(default_factory=dict)
    pairs: dict[str, PairsEntry] = Field(default_factory=dict)
    report: ReportSettings = ReportSettings()


@dataclass(frozen=True)
class Resolved:
    """The entries that are on, and the reason for each that is off, by its key."""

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
        if section == "encoders":
            entries = {DEFAULT_ENCODER: {"model": MINILM}} | entries
        tree[section] = {name: _inherit(section, entries, name, ()) for name in entries}
        for name, entry in entries.items():
            if not entry.get("enabled", True):
                off[f"{section}.{name}"] = "enabled is false"
    try:
        params = Params.model_validate_json(json.dumps(tree, default=str))
    except ValidationError as error:
        raise CutlineError(_explain(error, Params, raw)) from None
    return _switch_off(params, off)


def validate(model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build settings from a function's arguments, with the messages that params.yaml gets."""
    try:
        return model.model_validate_json(json.dumps(values, default=str))
    except ValidationError as error:
        raise CutlineError(_explain(error, model, values)) from None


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
    """An entry on top of its ancestors. `enabled` is not handed down."""
    own = {key: value for key, value in entries[name].items() if key not in ("extends", "enabled")}
    parent = entries[name].get("extends")
    if parent is None:
        return own
    key = f"{section}.{name}.extends"
    if not isinstance(parent, str) or parent not in entries:
        raise CutlineError(f"{key}: no entry '{parent}'; {suggest(str(parent), entries)}")
    if parent in (*heirs, name):
        raise CutlineError(f"{key}: goes in a circle: {' > '.join((*heirs, name, parent))}")
    return merge(_inherit(section, entries, parent, (*heirs, name)), own)


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Maps merge deeply; anything else, lists included, is replaced."""
    merged = dict(base)
    for key, value in changes.items():
        both_maps = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_maps else value
    return merged


def _references(params: Params) -> Iterator[tuple[str, str, str, str]]:
    """(entry, its field, section named, entry named), with users after what they use."""
    for name, corpus in params.corpora.items():
        if corpus.site:
            yield f"corpora.{name}", "site", "sites", corpus.site
    for name, backbone in params.backbones.items():
        if backbone.corpus:
            yield f"backbones.{name}", "corpus", "corpora", backbone.corpus
    for name, task in params.tasks.items():
        yield f"tasks.{name}", "labelled", "labelled", task.labelled
        for model in task.models or ():
            yield f"tasks.{name}", "models", "backbones", model
    for name, metric in params.metrics.items():
        yield f"metrics.{name}", "events", "events", metric.events
        yield f"metrics.{name}", "encoder", "encoders", metric.encoder
    for name, pairs in params.pairs.items():
        yield f"pairs.{name}", "corpus", "corpora", pairs.corpus
        if pairs.metric:
            yield f"pairs.{name}", "metric", "metrics", pairs.metric
        if pairs.encoder or not pairs.metric:
            yield f"pairs.{name}", "encoder", "encoders", pairs.encoder or DEFAULT_ENCODER


def _switch_off(params: Params, off: dict[str, str]) -> Resolved:
    for entry, field, section, target in _references(params):
        known = getattr(params, section)
        if target not in known:
            raise CutlineError(
                f"{entry}.{field}: '{target}' is not in {section}; {suggest(target, known)}"
            )
        if f"{section}.{target}" in off and field != "models":
            off.setdefault(entry, f"needs {section}.{target}")
    on = {
        section: {n: e for n, e in getattr(params, section).items() if f"{section}.{n}" not in off}
        for section in SECTIONS
    }
    return Resolved(params.model_copy(update=on), off)


def _explain(error: ValidationError, model: type[BaseModel], raw: Mapping[str, Any]) -> str:
    """One line a mistake, under the key where it was typed and not under each heir."""
    lines: dict[tuple[str, ...], str] = {}
    for item in sorted(error.errors(), key=lambda item: not _typed_at(raw, item["loc"])):
        # A union adds the names of its members, such as "list[str]", to the place.
        place = [str(part) for part in item["loc"] if not re.search(r"\[|-str$", str(part))]
        if item["type"] == "extra_forbidden":
            known = _keys(model, place[:-1])
            known += ["extends", "enabled"] if model is Params and len(place) == 3 else []
            problem = f"unknown key; {suggest(place[-1], known)}"
        elif item["type"] == "missing":
            problem = "is required"
        elif item["type"] == "value_error":
            problem = item["msg"].removeprefix("Value error, ")
        else:
            problem = f"{item['msg'].removeprefix('Input ')}, not {json.dumps(item['input']):.60}"
        within_entry = place[2:] if len(place) > 2 else place
        lines.setdefault((*within_entry, problem), f"{'.'.join(place) or 'settings'}: {problem}")
    return "\n  ".join(lines.values())


def _typed_at(raw: Any, place: tuple[int | str, ...]) -> bool:
    for part in place:
        if not isinstance(raw, Mapping):
            break
        if part not in raw:
            return False
        raw = raw[part]
    return True


def _keys(model: type[BaseModel], place: list[str]) -> list[str]:
    """The keys allowed at a place. Entry names and list positions in it are passed over."""
    parts = iter(place)
    for part in parts:
        annotation = model.model_fields[part].annotation
        if getattr(annotation, "__origin__", None) in (dict, list):
            next(parts, None)
        options = (annotation, *get_args(annotation))
        model = next(o for o in options if isinstance(o, type) and issubclass(o, BaseModel))
    return list(model.model_fields)
