"""Any model's folder or name, as an `Embedder`."""

import os
from pathlib import Path

from cutline.adapt.model import KIND, AdaptedFolder
from cutline.core.folders import MANIFEST, read_json
from cutline.core.settings import is_folder
from cutline.encoders.embedder import Embedder
from cutline.encoders.hub import HubEmbedder


def open_embedder(model: str | os.PathLike[str]) -> Embedder:
    """`model` is a folder that cutline wrote, or SigLIP or CLIP by its folder or its hub name."""
    name, path = os.fspath(model), Path(model)
    if (path / MANIFEST).is_file():
        if read_json(path / MANIFEST).get("kind") == KIND:
            return AdaptedFolder.read(path).load()
    elif (path / "config.json").is_file():
        return HubEmbedder(str(path.resolve()))
    elif not is_folder(name) and not path.parent.exists():  # or it is a path, mistyped
        return HubEmbedder(name)
    from cutline.backbones.embedder import BackboneEmbedder  # timm is slow to import
    from cutline.backbones.folder import ModelFolder

    return BackboneEmbedder(ModelFolder.read(path))
