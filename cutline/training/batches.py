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
from cutline.training.shares import ROWS, batches_in, own_rows

Picks = list[tuple[int, np.random.Generator]]
_ORDER, _EXAMPLE = range(2)  # separate random streams


class Shuffled:
    """An endless run of epochs, cut into full batches."""

    def __init__(self, examples: int, batch_size: int, seed: int) -> None:
        self._examples, self._batch_size, self._seed = examples, batch_size, seed
        self._epoch, self._order = -1, np.empty(0, int)

    def __getitem__(self, step: int) -> Picks:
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
        picks = self._picks(step)
        return self._step(picks, range(len(picks)), shared=False)

    def share(self, step: int, rank: int, size: int) -> Step:
        """A rank decodes only its own pictures."""
        picks = self._picks(step)
        rows = own_rows(len(picks), rank, size)
        if rows:
            return self._step(picks, rows, shared=True)
        whole = batches_in(self._step(picks, range(1), shared=True))
        return [{key: tensor[:0] for key, tensor in batch.items()} for batch in whole]

    def _step(self, picks: Picks, rows: range, *, shared: bool) -> Step:
        pixels, tokens, targets = [], [], []
        for index, rng in (picks[row] for row in rows):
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
        images = torch.from_numpy(np.stack(pixels))
        batch = {"images": images, "tokens": pad(tokens), ROWS: torch.tensor(rows)}
        batches = [batch | ({"targets": pad(targets)} if targets else {})]
        if self.matches:
            batches.append(self._paired(picks, rows, images, self.matches))
        if not shared:
            for each in batches:
                del each[ROWS]
        return batches if len(batches) > 1 else batches[0]

    def _paired(self, picks: Picks, rows: range, images: torch.Tensor, matches: Matches) -> Batch:
        """For DCE: the first views of the batch, and then a view of each one's match."""
        count = min(len(picks), self.settings.contrast.anchors(len(picks)))
        anchors = [row for row in rows if row < count]
        own = [picks[row] for row in anchors]
        found = [(int(matches.draw(np.array(index), rng)), rng) for index, rng in own]
        views = (torch.tensor(self._view(index, rng)[0][None]) for index, rng in found)
        return {
            "images": torch.cat([images[: len(own)], *views]),
            PAIRED: torch.tensor([index for index, _ in own + found], dtype=torch.long),
            ROWS: torch.tensor([*anchors, *(count + row for row in anchors)], dtype=torch.long),
        }

    def _picks(self, step: int) -> Picks:
        return self._order[step]

    def _view(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        settings = self.settings
        return augment(decode(self.images[index]), settings.image_size, settings.augment, rng)


class ValidationBatches(CaptionBatches):
    """Each picture once, centre-cropped, with the same caption and masks every time."""

    def __len__(self) -> int:
        return math.ceil(len(self.captions) / self.settings.train.batch_size)

    def _picks(self, step: int) -> Picks:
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
