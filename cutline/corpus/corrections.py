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


class _Corpus(Settings):
    pictures: dict[str, Correction] = {}  # by their ids


class _File(Settings):
    corpora: dict[str, _Corpus] = {}


def read_corrections(workspace: Path, corpus: str) -> dict[str, Correction]:
    return _read(workspace).corpora.get(corpus, _Corpus()).pictures


def change_corrections(workspace: Path, corpus: str, changes: Mapping[str, Correction]) -> None:
    """An empty correction takes the earlier one back."""
    (state := workspace / ".state").mkdir(exist_ok=True)
    with FileLock(state / "corrections.lock"):
        known = _read(workspace).corpora
        own = sorted((known.get(corpus, _Corpus()).pictures | dict(changes)).items())
        known[corpus] = _Corpus(pictures={name: each for name, each in own if each != Correction()})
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
