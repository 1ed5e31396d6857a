"""A backbone that cutline has pretrained or loaded, as an `Embedder`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from cutline.backbones.encoder import ImageEncoder
from cutline.backbones.folder import TEXT_ENCODER, ModelFolder
from cutline.core.errors import CutlineError
from cutline.core.folders import file_digest
from cutline.core.machine import Machine
from cutline.encoders.embedder import TEMPLATES, Embedder, phrasings, unit
from cutline.encoders.sentences import load_encoder
from cutline.learn.device import exclusive, pick_device
from cutline.learn.weights_file import WEIGHTS
from cutline.pictures.augment import center_crop


class BackboneEmbedder(Embedder):
    """Embeds the centre crop of a picture with a backbone, and text if it has a text map.

    With `step`, it loads that snapshot, which cannot embed text.
    """

    network: ImageEncoder

    def __init__(self, folder: ModelFolder, step: int | None = None) -> None:
        self.folder, self.network = folder, folder.load_encoder(step)
        self.reads_text = bool(self.network.text_map) and (folder.path / TEXT_ENCODER).is_dir()
        if folder.text_map:
            self.temperature = folder.text_map.temperature

    @cached_property
    def digest(self) -> str:
        return f"{file_digest(self.folder.path / WEIGHTS)} {self.folder.backbone}"

    def pixels(self, image: Image.Image, crop: float = 1.0) -> np.ndarray:
        return center_crop(image, self.folder.backbone.image_size, crop)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        return self.centred(self._sentence_vectors(texts))

    def centred(self, vectors: np.ndarray) -> np.ndarray:
        """Centre the sentence encoder's raw vectors, so that they compare with picture vectors."""
        text_map = self.network.text_map
        assert text_map
        with exclusive(pick_device(Machine.from_environment().device)):
            on_device = torch.from_numpy(vectors).to(text_map.text_mean.device)
            return text_map.texts(on_device).cpu().numpy()

    def classes(self, names: Sequence[str]) -> np.ndarray:
        """Embed class names, centred on the mean of the names instead of the mean caption."""
        vectors = self._sentence_vectors(phrasings(names))
        means = vectors.reshape(len(names), len(TEMPLATES), -1).mean(1)
        return unit(means - means.mean(0))

    def _sentence_vectors(self, texts: Sequence[str]) -> np.ndarray:
        options = {"normalize_embeddings": True, "show_progress_bar": False}
        with exclusive(pick_device(Machine.from_environment().device)):
            return np.asarray(self._encoder.encode(list(texts), **options))

    @cached_property
    def _encoder(self) -> Any:
        if not self.reads_text:
            raise CutlineError(
                f"{self.folder.path}: cannot read text; that takes a model trained with the "
                "objective contrastive, on an encoder that cutline runs itself. Give example "
                "pictures instead"
            )
        return load_encoder(str((self.folder.path / TEXT_ENCODER).resolve()))
