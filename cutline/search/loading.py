"""Any model's folder or name, as an `Embedder`. The modules that need torch load on demand."""

import os
from contextlib import suppress
from pathlib import Path

from cutline.core.cache import cache_folder, stamp_of
from cutline.core.errors import CutlineError
from cutline.core.folders import MANIFEST, read_json
from cutline.core.hub import cached_snapshot
from cutline.core.imports import IMPORTING
from cutline.encoders.embedder import Embedder

# What a converted model was made by.
_CODE = ("search/convert", "search/export_towers", "adapt/mix", "encoders/towers")


def open_embedder(model: str | os.PathLike[str]) -> Embedder:
    """`model` is a folder that cutline wrote, or SigLIP or CLIP by its folder or its hub name."""
    with IMPORTING:
        return _open(model)


def _open(model: str | os.PathLike[str]) -> Embedder:
    from cutline.adapt.model import KIND, AdaptedFolder
    from cutline.encoders.hub import HubEmbedder

    name, path = os.fspath(model), Path(model)
    if (path / MANIFEST).is_file():
        if read_json(path / MANIFEST).get("kind") == KIND:
            return AdaptedFolder.read(path).load()
    elif (path / "config.json").is_file():
        return HubEmbedder(str(path.resolve()))
    elif is_on_hub(name):
        return HubEmbedder(name)
    from cutline.backbones.embedder import BackboneEmbedder  # timm is slow to import
    from cutline.backbones.folder import ModelFolder

    return BackboneEmbedder(ModelFolder.read(path))


def open_quickly(model: str | os.PathLike[str], *, lasts: bool = False) -> Embedder:
    """Without torch, if the model has been converted as it now is."""
    if is_converted(name := os.fspath(model)):
        from cutline.search.quick import QuickEmbedder

        whole = name if is_on_hub(name) else Path(name).absolute()
        try:
            return QuickEmbedder(converted_folder(name), lambda: open_embedder(whole), lasts)
        except Exception:  # damaged, which ONNX Runtime and SQLite tell in many ways
            with suppress(OSError):
                (converted_folder(name) / MANIFEST).unlink()
    return open_embedder(model)


def is_on_hub(name: str) -> bool:
    if Path(name).parent.exists():  # then it is a path, if perhaps mistyped
        return False
    from cutline.core.settings import is_folder  # pydantic is slow to import

    return not is_folder(name)


def converted_folder(model: str) -> Path:
    return cache_folder("models", model if is_on_hub(model) else str(Path(model).resolve()))


def is_converted(model: str) -> bool:
    with suppress(CutlineError, OSError, KeyError):
        return bool(read_json(converted_folder(model) / MANIFEST)["stamp"] == model_stamp(model))
    return False


def model_stamp(model: str) -> str:
    """Changes when its files do, or the code that converts it. Empty if it has none here."""
    folder = (cached_snapshot(model) if is_on_hub(model) else None) or Path(model)
    if not (folder / "config.json").is_file():
        return ""
    files = sorted(each for own in ("*", "base/*") for each in folder.glob(own) if each.is_file())
    files += [Path(__file__).parents[1] / f"{name}.py" for name in _CODE]
    return " ".join(map(stamp_of, files))
