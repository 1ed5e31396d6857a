"""Pictures left out and captions corrected by hand, in a workspace's corrections.json."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from pydantic import Field

from cutline.core.errors import CutlineError
from cutline.core.folders import read_json, write_json
from cutline.core.settings import Settings, validate
from cutline.core.stage import CORRECTIONS

Caption = Annotated[str, Field(pattern=r"\S", max_length=10_000)]


class Correction(Settings):
    left_out: bool = False
    captions: list[Caption] = []  # in place of all that the picture has


class _File(Settings):
    corpora: dict[str, dict[str, Correction]] = {}  # by name, then by the pictures' ids


def read_corrections(workspace: Path, corpus: str) -> dict[str, Correction]:
    return _read(workspace).corpora.get(corpus, {})


def change_corrections(workspace: Path, corpus: str, changes: Mapping[str, Correction]) -> None:
    """An empty correction takes the earlier one back."""
    (state := workspace / ".state").mkdir(exist_ok=True)
    with FileLock(state / "corrections.lock"):
        known = _read(workspace).corpora
        own = sorted((known.get(corpus, {}) | dict(changes)).items())
        known[corpus] = {name: each for name, each in own if each.left_out or each.captions}
        write_json(
            partial := state / CORRECTIONS, _File(corpora=known).model_dump(exclude_defaults=True)
        )
        partial.replace(workspace / CORRECTIONS)


def _read(workspace: Path) -> _File:
    if not (file := workspace / CORRECTIONS).exists():
        return _File()
    stored = read_json(file)
    try:
        return validate(_File, stored)
    except CutlineError as error:
        raise CutlineError(f"{file}: {error}") from None
