"""Batches as pure functions of (seed, step), the same in any worker and after any restart."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from cutline.artifacts.images import ImageFile
from cutline.artifacts.pairs import Matches
from cutline.artifacts.vocabulary import FIRST_PIECE, MASK, PAD
from cutline.config.backbone import BackboneSettings
from cutline.images.augment import augment, center_crop, swap_sides
from cutline.images.decode import decode
from cutline.models.objective import PAIRED, Batch, Step
from cutline.text.tokenizer import Tokenizer

_ORDER, _EXAMPLE = range(2)  # separate random streams


class Shuffled:
    """An endless run of epochs, cut into full batches."""

    def __init__(self, examples: int, batch_size: int, seed: int) -> None:
        self._examples, self._batch_size, self._seed = examples, batch_size, seed
        self._epoch, self._order = -1, np.empty(0, int)

    def __getitem__(self, step: int) -> list[tuple[int, np.random.Generator]]:
        """The examples of a batch, each with its own generator for this epoch."""
        picks = []
        for position in range(step * self._batch_size, (step + 1) * self._batch_size):
            epoch, place = divmod(position, self._examples)
            if epoch != self._epoch:
                rng = np.random.default_rng([self._seed, _ORDER, epoch])
                self._epoch, self._order = epoch, rng.permutation(self._examples)
            index = int(self._order[place])
            picks.append((index, np.random.default_rng([self._seed, _EXAMPLE, epoch, index])))
        return picks


class CaptionsByImage:
    """Captions grouped by picture, in Arrow buffers that workers share without copying."""

    def __init__(self, captions: pa.Table) -> None:
        captions = captions.sort_by([("image_id", "ascending"), ("id", "ascending")])
        counts = pc.value_counts(captions["image_id"])
        self.ids: pa.Array = counts.field("values")
        self._starts = np.concatenate([[0], counts.field("counts").to_numpy().cumsum()])
        self._texts = captions["text"].cast(pa.large_string()).combine_chunks()
        self._caption_ids = captions["id"]

    def __len__(self) -> int:
        return len(self.ids)

    def matches(self, pairs: Path) -> Matches | None:
        """For each picture, the pictures of its captions' matches. A lone picture has none."""
        owners = np.repeat(np.arange(len(self)), np.diff(self._starts))
        matches = Matches(pairs, self._caption_ids, owners)
        return matches if matches.complete else None

    def pick(self, index: int, rng: np.random.Generator) -> str:
        return str(self._texts[rng.integers(self._starts[index], self._starts[index + 1])].as_py())


class CaptionBatches:
    """Augmented pictures, each with one of its captions."""

    def __init__(
        self,
        images: ImageFile,
        captions: CaptionsByImage,
        tokenizer: Tokenizer,
        settings: BackboneSettings,
        pairs: Path | None = None,
    ) -> None:
        self.matches = captions.matches(pairs) if pairs else None
        self.images, self.captions = images, captions
        self.tokenizer, self.settings = tokenizer, settings
        self._order = Shuffled(len(captions), settings.train.batch_size, settings.seed)

    def __len__(self) -> int:
        return self.settings.train.steps

    def __getitem__(self, step: int) -> Step:
        pixels, tokens, targets, picks = [], [], [], self._picks(step)
        for index, rng in picks:
            view, flipped = self._view(index, rng)
            text = self.captions.pick(index, rng)
            row = self.tokenizer.encode(
                swap_sides(text) if flipped else text, self.settings.max_tokens
            )
            if self.settings.objective == "mlm":
                row, target = mask(row, self.settings.head.mask_share, len(self.tokenizer), rng)
                targets.append(target)
            pixels.append(view)
            tokens.append(row)
        batch = {"images": torch.from_numpy(np.stack(pixels)), "tokens": pad(tokens)}
        batch |= {"targets": pad(targets)} if targets else {}
        return [batch, self._paired(picks, pixels, self.matches)] if self.matches else batch

    def _paired(
        self,
        picks: list[tuple[int, np.random.Generator]],
        views: list[np.ndarray],
        matches: Matches,
    ) -> Batch:
        """For DCE: the first views of the batch, and then a view of each one's match."""
        picks = picks[: self.settings.contrast.anchors(len(picks))]
        found = [(int(matches.draw(np.array(index), rng)), rng) for index, rng in picks]
        views = views[: len(picks)] + [self._view(index, rng)[0] for index, rng in found]
        pictures = torch.tensor([index for index, _ in picks + found])
        return {"images": torch.from_numpy(np.stack(views)), PAIRED: pictures}

    def _picks(self, step: int) -> list[tuple[int, np.random.Generator]]:
        return self._order[step]

    def _view(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        settings = self.settings
        return augment(decode(self.images[index]), settings.image_size, settings.augment, rng)


class ValidationBatches(CaptionBatches):
    """Each picture once, centre-cropped, with the same caption and masks every time."""

    def __len__(self) -> int:
        return math.ceil(len(self.captions) / self.settings.train.batch_size)

    def _picks(self, step: int) -> list[tuple[int, np.random.Generator]]:
        size = self.settings.train.batch_size
        indices = range(step * size, min((step + 1) * size, len(self.captions)))
        return [(index, np.random.default_rng(index)) for index in indices]

    def _view(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        return center_crop(decode(self.images[index]), self.settings.image_size), False


def mask(
    tokens: Sequence[int], share: float, vocab_size: int, rng: np.random.Generator
) -> tuple[list[int], list[int]]:
    """Hide tokens as VirTex does, and return the input with its targets.

    Of the picks, 85% are masked, 10% replaced and 5% kept, and a lone pick is always masked.
    Unlike in BERT, only the masked ones are targets.
    """
    inputs, targets = list(tokens), [PAD] * len(tokens)
    inner = len(tokens) - 2
    picks = 1 + rng.permutation(inner)[: math.ceil(round(share * inner, 9))]
    for position in picks:
        draw = rng.random()
        if draw < 0.85 or len(picks) == 1:
            inputs[position], targets[position] = MASK, tokens[position]
        elif draw < 0.95:
            inputs[position] = int(rng.integers(FIRST_PIECE, vocab_size))
    return inputs, targets


def pad(rows: Sequence[Sequence[int]]) -> torch.Tensor:
    """(B, T), where T is the longest row's length."""
    length = max(map(len, rows))
    return torch.tensor([[*row, *[PAD] * (length - len(row))] for row in rows])
