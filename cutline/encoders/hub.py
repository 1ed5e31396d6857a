"""A SigLIP or CLIP model of transformers, by its name on the hub or its folder."""

import hashlib
import math
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError, fetching
from cutline.core.machine import Machine
from cutline.core.revisions import revision_of
from cutline.encoders.embedder import Embedder, Thresholds
from cutline.encoders.fast import FastPictures
from cutline.encoders.network import DualEncoder
from cutline.encoders.quiet import quiet_transformers
from cutline.encoders.towers import FAMILIES
from cutline.encoders.windows import Windows
from cutline.learn.device import pick_device
from cutline.learn.frozen import frozen
from cutline.pictures.decode import decode_reduced, open_image

# SigLIP learned among some 32,000 wrong pairs for each right one, so a short query that fits
# gets a probability far under a half. This one still makes a pair 30 times likelier than chance.
LEAST_PROBABILITY = 0.001
_OVERSAMPLED = 2  # a JPEG decoded nearer to the model's size gives other vectors
_HASHED = 1 << 22  # numbers of one tensor


class HubEmbedder(Embedder):
    """The model as it was published. It sees the whole picture, and a text's first window."""

    network: DualEncoder

    def __init__(self, name: str, side: int | None = None, revision: str | None = None) -> None:
        from transformers import AutoImageProcessor, AutoModel, AutoTokenizer  # slow to import

        self.revision = revision = revision or revision_of(name)
        config = read_config(name, revision)
        with fetching(f"the image-text model '{name}'"), quiet_transformers():
            options = {"dtype": torch.float32, "attn_implementation": "sdpa"}
            model = AutoModel.from_pretrained(name, config=config, revision=revision, **options)
            self._processor = AutoImageProcessor.from_pretrained(name, revision=revision)
            tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        self._model = model.eval().requires_grad_(False)
        self.name = name
        self.tokenizer = tokenizer
        self.windows = Windows.of_tokenizer(tokenizer, config.text_config.max_position_embeddings)
        self.network = DualEncoder(
            model, self._processor.image_mean, self._processor.image_std, side
        )
        self.fast = FastPictures(self.network, self.network)
        self.resample = Image.Resampling(int(self._processor.resample))
        self.temperature = math.exp(-float(model.logit_scale))
        if hasattr(model, "logit_bias"):
            logit = math.log(LEAST_PROBABILITY / (1 - LEAST_PROBABILITY))
            least = (logit - float(model.logit_bias)) * self.temperature
            self.thresholds = Thresholds(least, least)

    @cached_property
    def digest(self) -> str:
        """Of the weights, so that a copy in a folder has the same. Of the largest, a sample."""
        about = [self._processor.image_mean, self._processor.image_std]
        digest = hashlib.sha256(repr([*map(list, about), int(self.resample)]).encode())
        for parameter in self.network.parameters():
            rows = parameter[:: math.ceil(parameter.numel() / _HASHED)]
            digest.update(rows.detach().cpu().contiguous().numpy().data)
        return digest.hexdigest()

    @property
    def state_sizes(self) -> tuple[int, int]:
        """How many numbers a picture has between two blocks, and how many a window has."""
        vision, text = self._model.config.vision_config, self._model.config.text_config
        patches = (self.network.image_size // vision.patch_size) ** 2
        return patches * vision.hidden_size, self.windows.length * text.hidden_size

    def pixels(self, image: Image.Image, crop: float = 1.0) -> np.ndarray:
        return np.array(image.resize((self.network.image_size,) * 2, self.resample))

    def file_pixels(self, file: bytes) -> np.ndarray:
        with open_image(file) as image:
            reduced = decode_reduced(image, (_OVERSAMPLED * self.network.image_size,) * 2)
        return self.pixels(reduced)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        device, parts = self.placed(), []
        for chunk in in_chunks(texts, windows_at_once(device)):
            windows = torch.from_numpy(np.stack([own[0] for own in self.windows.of(chunk)]))
            with frozen(device):
                parts.append(self.network.windows(windows.to(device)).vectors.cpu().numpy())
        return np.concatenate(parts)

    def placed(self) -> torch.device:
        """Move the network to this machine's device, and return that."""
        device = pick_device(Machine.from_environment().device)
        self.network.to(device)
        return device

    def save(self, folder: Path) -> None:
        """As a folder that transformers loads with no network."""
        with quiet_transformers():
            self._model.save_pretrained(folder, max_shard_size="400MB")
            self._processor.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)
        for file in folder.glob("*.safetensors"):  # only their owner could read them
            shutil.copymode(folder / "config.json", file)


def read_config(name: str, revision: str | None = None) -> Any:
    """Refuses another kind of model before its weights are fetched."""
    from transformers import AutoConfig

    with fetching(f"the image-text model '{name}'"), quiet_transformers():
        config = AutoConfig.from_pretrained(
            name, revision=revision or revision_of(name), trust_remote_code=False
        )
    if config.model_type not in FAMILIES:
        raise CutlineError(f"{name}: is no image-text model that cutline runs; give SigLIP or CLIP")
    return config


def windows_at_once(device: torch.device) -> int:
    return Machine.from_environment().micro_batch or (24 if device.type == "cpu" else 256)
