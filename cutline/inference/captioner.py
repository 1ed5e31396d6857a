"""Write captions with a pretrained model's forward head."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from cutline.config.machine import Machine
from cutline.errors import CutlineError
from cutline.images.augment import center_crop
from cutline.images.decode import BadImageError, decode
from cutline.models.beam_search import beam_search
from cutline.models.device import pick_device
from cutline.models.folder import ModelFolder
from cutline.models.pretraining import BiCaptioning
from cutline.sources.files import File, is_zip, open_file, open_folder
from cutline.sources.records import read_image_file
from cutline.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

BATCH = 16
MAX_BEAMS = 64


class Captioner:
    def __init__(self, path: Path, beams: int = 5) -> None:
        if not 1 <= beams <= MAX_BEAMS:
            raise CutlineError(f"beams is {beams}; give a number from 1 to {MAX_BEAMS}")
        model = ModelFolder.read(path).load_model()
        if not isinstance(model, BiCaptioning):
            raise CutlineError(
                f"{path}: was trained with the objective {model.spec.objective}, which cannot "
                "write captions; use a model trained with bicaption"
            )
        self._device = pick_device(Machine.from_environment().device)
        self._model, self._beams = model.to(self._device), beams
        self._tokenizer = Tokenizer.read(path)

    def __call__(self, images: Iterable[Image.Image]) -> Iterator[str]:
        views = (center_crop(image, self._model.backbone.spec.image_size) for image in images)
        while batch := list(islice(views, BATCH)):
            yield from self._caption(torch.from_numpy(np.stack(batch)).to(self._device))

    @torch.no_grad()
    def _caption(self, pixels: Tensor) -> list[str]:
        head = self._model.head
        cells = head.visual(self._model.backbone(pixels))  # (B, R, H)

        def next_log_probs(prefixes: Tensor) -> Tensor:
            batch, beams, _ = prefixes.shape
            states = head(cells.repeat_interleave(beams, 0), prefixes.flatten(0, 1), causal=True)
            return head.logits(states[:, -1]).log_softmax(-1).view(batch, beams, -1)

        longest = self._model.spec.max_tokens
        found = beam_search(next_log_probs, len(pixels), longest, self._beams, device=self._device)
        return [self._tokenizer.decode(tokens) for tokens in found]


def caption(
    model: str | os.PathLike[str],
    images: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    beams: int = 5,
) -> Iterator[tuple[str, str]]:
    """Yield (path, caption) for picture files, and for the pictures in folders or zips.

    A file that cannot be read is logged and skipped. If none can be read, that is an error.
    """
    paths = [images] if isinstance(images, str | os.PathLike) else images
    files = [entry for path in paths for entry in _files(Path(path))]
    return _captions(Captioner(Path(model), beams), files)


def _captions(captioner: Captioner, files: list[tuple[str, File]]) -> Iterator[tuple[str, str]]:
    readable: list[str] = []

    def pictures() -> Iterator[Image.Image]:
        for name, file in files:
            try:
                image = decode(read_image_file(file))
            except BadImageError as error:
                log.warning("skipped %s: %s", name, error)
                continue
            readable.append(name)
            yield image

    for index, text in enumerate(captioner(pictures())):
        yield readable[index], text
    if not readable:
        raise CutlineError("found no picture that could be read")


def _files(path: Path) -> list[tuple[str, File]]:
    if path.is_dir() or is_zip(path):
        return [(str(path / file.path), file) for file in open_folder(path).walk() if file.is_image]
    return [(str(path), open_file(path)[0])]
