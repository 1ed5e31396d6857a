"""The paths in params.yaml: check them, and bring outside ones into the workspace by links."""

import hashlib
import os
from pathlib import Path

from cutline.core.errors import CutlineError
from cutline.core.folders import root_of
from cutline.core.stage import is_generated
from cutline.features import Params
from cutline.workspace.links import INPUT, LINKS


def missing_paths(params: Params) -> dict[str, str]:
    """Map each key that names a missing path to that path. A demo's generated data is exempt."""
    missing: dict[str, str] = {}
    for key, path in params.paths():
        if not (params.demo and is_generated(path)) and not _absolute(path).exists():
            missing.setdefault(key, path)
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
    """Rewrite all paths to lie in the workspace. Return the new params, and the links to make."""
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

    return params.with_paths(inside), links


def _absolute(path: str) -> Path:
    """Make a path absolute as DVC does: `..` is folded textually, and links are not followed."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
