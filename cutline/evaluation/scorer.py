"""A pretrained image-text model, such as SigLIP or CLIP, as it comes off the shelf."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from cutline.config.machine import Machine
from cutline.errors import CutlineError, fetching
from cutline.images.decode import decode
from cutline.models.device import pick_device
from cutline.models.frozen import frozen
from cutline.models.hub import quiet_transformers
from cutline.training.encoding import in_chunks

_REMEMBERED = 50_000  # texts, as captions often repeat


class Scorer:
    """Gives unit vectors for pictures and for texts."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModel, AutoProcessor  # slow to import

        machine = Machine.from_environment()
        self._device = pick_device(machine.device)
        self._at_once = machine.micro_batch or (8 if self._device.type == "cpu" else 128)
        with fetching(f"the image-text model '{name}'"), quiet_transformers():
            self._model = AutoModel.from_pretrained(name).float().to(self._device).eval()
            if not hasattr(self._model, "get_text_features"):
                raise CutlineError(f"{name}: is no image-text model; give SigLIP or CLIP")
            self._processor = AutoProcessor.from_pretrained(name)
        self._texts: dict[str, np.ndarray] = {}

    def pictures(self, stored: Sequence[bytes]) -> np.ndarray:
        chunks = (list(map(decode, chunk)) for chunk in in_chunks(stored, self._at_once))
        batches = (self._processor(images=chunk, return_tensors="pt") for chunk in chunks)
        return np.concatenate([self._run(self._model.get_image_features, b) for b in batches])

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        if len(self._texts) > _REMEMBERED:
            self._texts.clear()
        new = [text for text in dict.fromkeys(texts) if text not in self._texts]
        length = self._model.config.text_config.max_position_embeddings
        # SigLIP reads its vector off the last place, so it has to be padded as in its training.
        options = {"padding": "max_length", "truncation": True, "max_length": length}
        for chunk in in_chunks(new, 2 * self._at_once):
            batch = self._processor(text=chunk, return_tensors="pt", **options)
            self._texts |= zip(chunk, self._run(self._model.get_text_features, batch), strict=True)
        return np.stack([self._texts[text] for text in texts])

    def _run(self, function: Any, batch: Any) -> np.ndarray:
        with frozen(self._device):
            output = function(**batch.to(self._device))
        vectors = getattr(output, "pooler_output", output).float()
        return torch.nn.functional.normalize(vectors).cpu().numpy()
