"""Read params.yaml: resolve `extends`, check every key, and drop what is switched off."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, Field, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, ScalarEvent

from cutline.adapt.settings import AdaptSettings
from cutline.config.backbone import BackboneSettings
from cutline.config.base import Settings
from cutline.config.corpus import CorpusEntry
from cutline.config.data import LabelledEntry, QuestionsSettings, SequencesSettings, TextSettings
from cutline.config.dynamics import (
    DEFAULT_ENCODER,
    MINILM,
    EncoderSettings,
    EventsSettings,
    MetricEntry,
    PairsEntry,
)
from cutline.config.mistakes import explain
from cutline.config.references import switched_off
from cutline.config.regions import RegionsEntry
from cutline.config.site import SiteSettings
from cutline.config.tasks import DemoSettings, MatchTask, ProbeTask, ReportSettings
from cutline.config.vl import VlEntry
from cutline.config.vl_tasks import AnyFinetuneTask, DceTask, RetrievalTask, VlTask
from cutline.errors import CutlineError, suggest

SECTIONS = (
    "sites",
    "corpora",
    "labelled",
    "adapted",
    "backbones",
    "tasks",
    "encoders",
    "events",
    "metrics",
    "pairs",
    "texts",
    "questions",
    "sequences",
    "regions",
    "vl",
)
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
MAX_BYTES = 1 << 20

Model = TypeVar("Model", bound=BaseModel)

Task = Annotated[
    ProbeTask | MatchTask | RetrievalTask | DceTask | AnyFinetuneTask, Field(discriminator="kind")
]
TASK_KINDS = {kind.model_fields["kind"].default: kind for kind in get_args(get_args(Task)[0])}


class Params(Settings):
    """Every choice of a run."""

    demo: DemoSettings | None = None
    sites: dict[str, SiteSettings] = Field(default_factory=dict)
    corpora: dict[str, CorpusEntry] = Field(default_factory=dict)
    labelled: dict[str, LabelledEntry] = Field(default_factory=dict)
    adapted: dict[str, AdaptSettings] = Field(default_factory=dict)
    backbones: dict[str, BackboneSettings] = Field(default_factory=dict)
    tasks: dict[str, Task] = Field(default_factory=dict)
    encoders: dict[str, EncoderSettings] = Field(default_factory=dict)
    events: dict[str, EventsSettings] = Field(default_factory=dict)
    metrics: dict[str, MetricEntry] = Field(default_factory=dict)
    pairs: dict[str, PairsEntry] = Field(default_factory=dict)
    texts: dict[str, TextSettings] = Field(default_factory=dict)
    questions: dict[str, QuestionsSettings] = Field(default_factory=dict)
    sequences: dict[str, SequencesSettings] = Field(default_factory=dict)
    regions: dict[str, RegionsEntry] = Field(default_factory=dict)
    vl: dict[str, VlEntry] = Field(default_factory=dict)
    report: ReportSettings = ReportSettings()

    @property
    def probes(self) -> dict[str, ProbeTask]:
        return {name: task for name, task in self.tasks.items() if isinstance(task, ProbeTask)}

    @property
    def matches(self) -> dict[str, MatchTask]:
        return {name: task for name, task in self.tasks.items() if isinstance(task, MatchTask)}

    @property
    def vl_tasks(self) -> dict[str, VlTask]:
        return {name: task for name, task in self.tasks.items() if isinstance(task, VlTask)}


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
    for name, task in tree["tasks"].items():
        if (kind := str(task.setdefault("kind", "probe"))) not in TASK_KINDS:
            raise CutlineError(f"tasks.{name}.kind: no kind '{kind}'; {suggest(kind, TASK_KINDS)}")
    try:
        params = Params.model_validate_json(json.dumps(tree, default=str))
    except ValidationError as error:
        raise CutlineError(explain(error, Params, raw, TASK_KINDS)) from None
    off = switched_off(params, off)
    on = {
        section: {n: e for n, e in getattr(params, section).items() if f"{section}.{n}" not in off}
        for section in SECTIONS
    }
    return Resolved(params.model_copy(update=on), off)


def validate(model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build settings from a function's arguments, with the messages that params.yaml gets."""
    try:
        return model.model_validate_json(json.dumps(values, default=str))
    except ValidationError as error:
        raise CutlineError(explain(error, model, values)) from None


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
    inherited = _inherit(section, entries, parent, (*heirs, name))
    if section == "backbones" and "objective" in own:  # which these would take the place of
        inherited.pop("objectives", None)
    return merge(inherited, own)


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Maps merge deeply; anything else, lists included, is replaced."""
    merged = dict(base)
    for key, value in changes.items():
        both_maps = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_maps else value
    return merged
