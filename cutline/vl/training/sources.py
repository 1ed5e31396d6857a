"""The sources that pretraining draws its examples from: captioned pictures, and plain text."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from cutline.corpus.caption_pairs import Matches
from cutline.vl.training.collate import Collator, Example
from cutline.vl.training.pictures import PictureStore


@dataclass(frozen=True)
class Source:
    """One corpus of pretraining examples, addressed by row number."""

    collator: Collator
    examples: Callable[[np.ndarray], list[Example]]  # by row
    lengths: np.ndarray  # (N,) tokens and regions
    pictures: np.ndarray  # (N,) the number of each row's picture
    matches: Matches | None = None  # if DCE applies to it


@dataclass(frozen=True)
class TextExamples:
    """Examples from Arrow columns, which workers share without copying."""

    texts: pa.ChunkedArray
    image_ids: pa.ChunkedArray | None = None

    def __call__(self, rows: np.ndarray) -> list[Example]:
        ids = self.image_ids
        return [Example.of(self.texts[r].as_py(), ids[r].as_py() if ids else None) for r in rows]


def caption_source(captions: pa.Table, collator: Collator, pairs: Path | None = None) -> Source:
    """Build the source for a table of captions, whose pictures `collator` holds."""
    assert isinstance(collator.pictures, PictureStore)
    tokens, numbers = [], []
    for batch in captions.to_batches(16_384):
        tokens.append(np.array(collator.pieces.lengths(batch["text"].to_pylist())))
        numbers.append(
            np.array([collator.pictures.numbers[i] for i in batch["image_id"].to_pylist()])
        )
    pictures = np.concatenate(numbers)
    regions = collator.pictures.regions.counts[pictures].clip(max=collator.max_regions + 1)
    lengths = np.concatenate(tokens).clip(max=collator.max_tokens) + 2 + regions
    matches = Matches(pairs, captions["id"], np.arange(len(captions))) if pairs else None
    return Source(
        collator,
        TextExamples(captions["text"], captions["image_id"]),
        lengths.clip(max=collator.max_length),
        pictures,
        matches if matches and matches.complete else None,
    )


def text_source(texts: pa.ChunkedArray, collator: Collator) -> Source:
    """Build the source for text alone. Its passages are all treated as equally long."""
    lengths = np.broadcast_to(collator.max_tokens + 2, len(texts))
    return Source(
        collator.text_only(), TextExamples(texts), lengths, np.broadcast_to(0, len(texts))
    )
