"""Write a model's text tower for ONNX Runtime, so that later searches start without torch."""

import logging
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
from filelock import FileLock

from cutline.adapt.model import AdaptedEmbedder
from cutline.core.errors import CutlineError
from cutline.core.folders import MANIFEST, write_artifact, write_json
from cutline.encoders.embedder import Embedder
from cutline.encoders.hub import HubEmbedder
from cutline.search.export_towers import TextGraph
from cutline.search.loading import converted_folder, is_converted, model_stamp, open_embedder
from cutline.search.quick import GRAPH, KIND, QuickEmbedder
from cutline.search.vocabulary import write_vocabulary

log = logging.getLogger(__name__)

KEPT = 4  # converted models, at about 1 GB each
_SAMPLES = ["a tank", "Zoë's <b>2 ships</b>, 戦車\tи ☃", "the white sky over green ground, " * 12]


def can_convert(embedder: Embedder) -> bool:
    """The first SigLIP's tokenizer needs transformers, and so torch."""
    base = embedder.base if isinstance(embedder, AdaptedEmbedder) else embedder
    return isinstance(base, HubEmbedder) and hasattr(base.tokenizer, "backend_tokenizer")


def convert(model: str, embedder: Embedder) -> None:
    """`embedder` is the model as it has just been loaded. A failure is only a warning."""
    try:
        if can_convert(embedder):
            log.info("converting the model, once, so that searches start quickly")
            (folder := converted_folder(model)).parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.parent / ".lock"):
                if not is_converted(model):
                    _write(embedder, model_stamp(model), folder)
                made = sorted(folder.parent.glob(f"[!.]*/{MANIFEST}"), key=_made_at, reverse=True)
                for old in made[KEPT:]:
                    shutil.rmtree(old.parent, ignore_errors=True)
    except Exception as error:  # torch's exporter raises many kinds
        log.warning("the model could not be converted, so searches start slowly: %.300s", error)


def _write(embedder: Embedder, stamp: str, out: Path) -> None:
    assert isinstance(embedder, AdaptedEmbedder | HubEmbedder)
    base = embedder.base if isinstance(embedder, AdaptedEmbedder) else embedder
    config = {
        "digest": embedder.digest,
        "temperature": embedder.temperature,
        "thresholds": embedder.thresholds and asdict(embedder.thresholds),
        "has_base": embedder.has_base,
        "span": getattr(embedder, "span", None),
        "windows": {name: value for name, value in vars(base.windows).items() if name != "ids"},
    }
    expected = embedder.texts(_SAMPLES)
    shutil.rmtree(out, ignore_errors=True)
    with write_artifact(out, KIND) as (folder, facts):
        outputs = ["vector", "name", "base"] if embedder.has_base else ["vector"]
        TextGraph(embedder, outputs).write(folder / GRAPH)
        write_vocabulary(base.tokenizer.backend_tokenizer, folder)
        write_json(folder / "config.json", config)
        found = QuickEmbedder(folder, lambda: embedder).texts(_SAMPLES)
        if not np.allclose((found * expected).sum(1), 1, atol=1e-3):
            raise CutlineError("it gives other vectors in ONNX Runtime")
        facts["stamp"] = stamp


def _made_at(manifest: Path) -> float:
    return manifest.stat().st_mtime


if __name__ == "__main__":
    convert(sys.argv[1], open_embedder(sys.argv[1]))
