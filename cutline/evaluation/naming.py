"""Compare pictures with free text, and classify them from the names of the classes alone."""

from collections.abc import Sequence

import numpy as np
import torch

from cutline.errors import CutlineError
from cutline.models.folder import TEXT_ENCODER, ModelFolder
from cutline.models.text_map import TextMap
from cutline.text.sentences import load_encoder

# A bare name is unlike any caption, so a class is the mean of a few phrasings.
TEMPLATES = ("{}", "a picture of {}", "a photo of {}", "there is {} .", "this is {}")


def reads_text(model: ModelFolder) -> bool:
    return (model.path / TEXT_ENCODER).is_dir()


class TextSide:
    def __init__(self, model: ModelFolder, text_map: TextMap | None) -> None:
        if text_map is None or not reads_text(model):
            raise CutlineError(
                f"{model.path}: cannot read text; that takes a model trained with the objective "
                "contrastive, on an encoder that cutline runs itself. Give example pictures instead"
            )
        self._encoder = load_encoder(str((model.path / TEXT_ENCODER).resolve()), offline=True)
        self._map = text_map

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """(N, D), to compare with the pictures' `embedding` by inner product."""
        raw = torch.from_numpy(self._encode(texts)).to(self._map.text_mean.device)
        return self._map.texts(raw).cpu().numpy()

    def classes(self, names: Sequence[str]) -> np.ndarray:
        """(K, D), less what the K names have in common."""
        spelt = [name.replace("_", " ") for name in names]
        vectors = np.mean([self._encode(list(map(t.format, spelt))) for t in TEMPLATES], 0)
        vectors -= vectors.mean(0)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))

    def _encode(self, texts: Sequence[str]) -> np.ndarray:
        found = self._encoder.encode(
            list(texts), normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(found)
