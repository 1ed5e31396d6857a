"""The paths in params.yaml: check them, and bring outside ones into the workspace by links."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cutline.config.params import Params
from cutline.config.site import is_address
from cutline.errors import CutlineError
from cutline.sources.files import root_of
from cutline.workspace.links import INPUT, LINKS

DEMO = Path("data/demo")
_FIELDS = {
    "sites": ("source", "serve"),
    "corpora": ("source", "images", "clean", "filter"),
    "tasks": ("reference",),
    "labelled": ("source", "images", "classes", "val_labels"),
    "adapted": ("base",),
    "backbones": ("weights",),
    "encoders": ("model", "vectors"),
    "events": ("source",),
    "texts": ("source",),
    "questions": ("source", "images"),
    "sequences": ("source", "images"),
    "regions": ("detector", "files"),
    "vl": ("bert",),
}
# Fields that may hold a name on the hub, each with the property that is set if it is a path.
_FOLDERS = {
    "model": "folder",
    "base": "base_folder",
    "detector": "detector_folder",
    "bert": "bert_folder",
}


def map_paths(params: Params, change: Callable[[str, str], str]) -> Params:
    """Pass every path, with its key, through `change`."""

    def changed(key: str, entry: Any, field: str) -> object:
        value = getattr(entry, field)
        if field in ("source", "images", "vectors"):
            return [path if is_address(path) else change(key, path) for path in value]
        if field == "clean" and value and value.file:
            return value.model_copy(update={"wikidata": change(f"{key}.wikidata", value.file)})
        if field in ("filter", "reference") and value and value.folder:
            return value.model_copy(update={"model": f"./{change(f'{key}.model', value.folder)}"})
        if field == "files":
            return {n: [change(f"{key}.{n}", path) for path in own] for n, own in value.items()}
        may_be_a_name = ({"weights": "weights_file"} | _FOLDERS).get(field)
        is_path = getattr(entry, may_be_a_name) if may_be_a_name else isinstance(value, str)
        if field in _FOLDERS and is_path:  # or it would pass for a name on the hub
            return f"./{change(key, value)}"
        return change(key, value) if is_path else value

    sections = {
        section: {
            name: entry.model_copy(
                update={
                    f: changed(f"{section}.{name}.{f}", entry, f)
                    for f in fields
                    if hasattr(entry, f)
                }
            )
            for name, entry in getattr(params, section).items()
        }
        for section, fields in _FIELDS.items()
    }
    return params.model_copy(update=sections)


def is_generated(path: str | Path) -> bool:
    return Path(path).is_relative_to(DEMO)


def missing_paths(params: Params) -> dict[str, str]:
    """Each key that names something absent, with that path."""
    missing: dict[str, str] = {}

    def look(key: str, path: str) -> str:
        generated = params.demo is not None and is_generated(path)
        if not generated and not _absolute(path).exists():
            missing.setdefault(key, path)
        return path

    map_paths(params, look)
    return missing


def require_paths(params: Params) -> None:
    if missing := missing_paths(params):
        lines = [f"{key}: {path} does not exist" for key, path in missing.items()]
        unlinked = not INPUT.exists() and any(
            Path(p).parts[:1] == INPUT.parts for p in missing.values()
        )
        lines.append(
            "Run `cutline check --data PATH` to say where `input` is on this machine."
            if unlinked
            else "Paths start from the workspace. To do without an entry, set enabled: false."
        )
        raise CutlineError("params.yaml: " + "\n  ".join(lines))


def localise(params: Params) -> tuple[Params, dict[Path, Path]]:
    """Params whose paths all lie in the workspace, and the links that this needs."""
    links: dict[Path, Path] = {}

    def inside(_key: str, given: str) -> str:
        path = _absolute(given)
        if path.is_relative_to(Path.cwd()):
            return path.relative_to(Path.cwd()).as_posix()
        anchor = path if path.is_dir() else root_of(path)
        # Named after the path as typed, so that a link never has to change its target when
        # git or DVC's run cache brings back earlier params without running `plan`.
        link = LINKS / hashlib.sha256(given.encode()).hexdigest()[:12] / (anchor.name or "root")
        links[link] = anchor
        return (link / path.relative_to(anchor)).as_posix()

    return map_paths(params, inside), links


def _absolute(path: str) -> Path:
    """With `..` folded by the letter, as DVC does, and links left as they are."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
