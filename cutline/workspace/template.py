"""The files that a workspace gets from the package, and its record of them."""

import hashlib
import logging
import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cutline.core.errors import CutlineError
from cutline.core.folders import FORMAT_VERSION, read_json, write_atomically, write_json
from cutline.workspace.links import INPUT, LIBRARY, link

log = logging.getLogger(__name__)

# A wheel carries the repository's stages/, pipeline/ and params.yaml inside the package.
TEMPLATE = LIBRARY / "template" if (LIBRARY / "template").is_dir() else LIBRARY.parent
COPIED = ("stages", "pipeline")
RECORD = Path(".cutline.json")
NO_OVERRIDE = (
    "has no function run(stage, state), so it cannot stand in for its stage; move your edits into "
    "one, as CHANGELOG.md shows, or delete the file"
)


@dataclass
class WorkspaceRecord:
    """The contents of .cutline.json, which is committed. cutline's own checkout has none."""

    format_version: int = FORMAT_VERSION
    input: str | None = None  # where the data lay for `init`, relative to the workspace
    copies: dict[str, str] = field(default_factory=dict)  # the hash of each file as it was copied

    @classmethod
    def read(cls) -> "WorkspaceRecord":
        stored = read_json(RECORD) if RECORD.exists() else asdict(cls())
        if stored.get("format_version") != FORMAT_VERSION:
            raise CutlineError(f"{RECORD}: this workspace is from a later release; upgrade cutline")
        return cls(input=stored.get("input"), copies=stored.get("copies", {}))

    def write(self) -> None:
        write_json(RECORD, asdict(self))


def link_input(record: WorkspaceRecord, data: Path | None) -> None:
    """Point `input` at `data` or, if it leads nowhere, back at the recorded place."""
    if data is not None:
        link(INPUT, data)
    elif not INPUT.exists() and record.input and Path(record.input).is_dir():
        link(INPUT, Path(record.input))


def relative_to_workspace(path: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), Path.cwd().resolve())).as_posix()
    except ValueError:  # another drive
        return path.resolve().as_posix()


def refresh_stages(record: WorkspaceRecord) -> None:
    """Copy the package's stages/ and pipeline/ over all that the user has not edited.

    Unedited copies that the package no longer has are deleted.
    """
    if Path.cwd().resolve() == TEMPLATE:
        return
    before = dict(record.copies)
    sources = sorted(file for name in COPIED for file in (TEMPLATE / name).glob("*.py"))
    for name in sorted(set(before) - {each.relative_to(TEMPLATE).as_posix() for each in sources}):
        if (copy := Path(name)).parent.name in COPIED and len(copy.parts) == 2 and copy.exists():
            if _hash(copy.read_text(encoding="utf-8")) == before[name]:
                copy.unlink()
            elif not is_override(copy):
                log.warning("%s has your edits, so it is kept, but it %s", name, NO_OVERRIDE)
                continue
        del record.copies[name]
    for source in sources:
        name, text = source.relative_to(TEMPLATE).as_posix(), source.read_text(encoding="utf-8")
        copy = Path(name)
        present = _hash(copy.read_text(encoding="utf-8")) if copy.exists() else None
        # The copy is missing, unedited, or already the same as this release's.
        if present in (None, record.copies.get(name), _hash(text)):
            if present != _hash(text):
                copy.parent.mkdir(exist_ok=True)
                write_atomically(copy, text)
            record.copies[name] = _hash(text)
        elif record.copies.get(name) != _hash(text):
            log.warning("%s has your edits, so it is kept; delete it to get this release's", name)
    if record.copies != before:
        record.write()


def override_of(kind: str) -> Path | None:
    """Return stages/KIND.py, with which a workspace replaces a kind of stage, if it exists."""
    return file if (file := Path("stages", f"{kind}.py")).is_file() else None


def is_override(file: Path) -> bool:
    """Whether a file defines the top-level function `run` that an override needs."""
    return bool(re.search(rb"(?m)^def run\(", file.read_bytes()))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
