"""Artifacts: output folders that carry a manifest of their kind, and are written atomically."""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cutline.core.errors import CutlineError

MANIFEST = "artifact.json"
FORMAT_VERSION = 1
CHANGES = Path("changes.jsonl")  # a workspace's log of its users' work


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` if the block succeeds."""
    path = path.resolve()
    partial, old = _beside(path, "partial"), _beside(path, "old")
    _recover(path)
    remove_folder(partial)
    partial.mkdir(parents=True)
    try:
        yield partial
        remove_folder(old)
        if path.exists():
            path.rename(old)
        partial.rename(path)
        remove_folder(old)
    finally:
        remove_folder(partial)


def remove_folder(path: Path) -> None:
    """Delete a folder, ignoring errors. On Windows, DVC's read-only files are made writable."""
    for file in path.rglob("*") if os.name == "nt" else ():
        with suppress(OSError):
            file.chmod(stat.S_IWRITE)
    shutil.rmtree(path, ignore_errors=True)


def _beside(path: Path, ending: str) -> Path:
    """Return a hidden sibling path, with a name that no folder of the user's has."""
    return path.resolve().with_name(f".{path.resolve().name}.cutline-{ending}")


def _recover(path: Path) -> None:
    """Restore the old folder, if `atomic_folder` was killed between its two renames."""
    if not path.exists() and _beside(path, "old").exists():
        _beside(path, "old").rename(path)


@contextmanager
def write_artifact(path: Path, kind: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield a folder to fill, and a map of facts to add to its manifest."""
    refuse_to_destroy(path, kind)
    facts: dict[str, Any] = {}
    with atomic_folder(path) as folder:
        yield folder, facts
        manifest = {"kind": kind, "format_version": FORMAT_VERSION, **facts}
        write_json(folder / MANIFEST, manifest | {"files": _files(folder)})


def read_manifest(path: Path, kind: str, *, required: bool = True) -> dict[str, Any]:
    """Check that `path` is a `kind` that this release can open, and return its facts.

    Users' own folders have no manifest, so their readers pass `required=False`.
    """
    if not path.is_dir():
        raise CutlineError(f"{path}: no such folder; expected a {kind} folder")
    if not (path / MANIFEST).exists():
        if required:
            raise CutlineError(f"{path}: not a {kind} folder, as it has no {MANIFEST}")
        return {}
    manifest = read_json(path / MANIFEST)
    if manifest.get("kind") != kind:
        raise CutlineError(f"{path}: holds a {manifest.get('kind')}, not a {kind}")
    if manifest.get("format_version") != FORMAT_VERSION:
        raise CutlineError(
            f"{path}: has format version {manifest.get('format_version')}, and this cutline "
            f"reads version {FORMAT_VERSION}; upgrade cutline"
        )
    return manifest


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_atomically(path: Path, text: str) -> None:
    """Write or replace a file. A kill or a full disk leaves the old one as it was."""
    partial = path.with_name(f".{path.name.lstrip('.')}.partial")
    try:
        partial.write_bytes(text.encode("utf-8", "surrogateescape"))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except ValueError as error:
        raise CutlineError(f"{path}: damaged JSON ({error}); restore the file") from None
    if not isinstance(value, dict):
        raise CutlineError(f"{path}: should hold a JSON object; restore the file")
    return value


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def refuse_to_destroy(path: Path, kind: str) -> None:
    """Raise unless the path is free, or holds an artifact of this kind and nothing else."""
    _recover(path)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    manifest = read_json(path / MANIFEST) if (path / MANIFEST).is_file() else {}
    if manifest.get("kind") != kind or set(_files(path)) - {MANIFEST, *manifest.get("files", ())}:
        raise CutlineError(f"{path}: holds other files than an earlier {kind}; choose a new folder")


def root_of(path: Path) -> Path:
    """Return the default folder of a caption file's pictures.

    That is the file's own folder or, in COCO's layout, the one above `annotations`.
    """
    return path.parent.parent if path.parent.name.lower() == "annotations" else path.parent


def start_changes(workspace: Path) -> None:
    """Make a workspace's log, and tell git to merge it by keeping the lines of both sides."""
    if not (workspace / CHANGES).exists():
        with (workspace / CHANGES).open("ab") as log:
            log.write(json.dumps({"format_version": FORMAT_VERSION}).encode() + b"\n")
    file, rule = workspace / ".gitattributes", f"/{CHANGES} merge=union\n".encode()
    present = file.read_bytes() if file.exists() else b""
    if rule.strip() not in present:
        file.write_bytes(present + b"\n" * (present[-1:] not in b"\n") + rule)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Hard-link a file that is never changed, or copy it where links are not supported."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def size_of(path: Path) -> int:
    total = 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        with suppress(OSError):  # another program has just deleted it
            total += file.stat().st_size if file.is_file() else 0
    return total
