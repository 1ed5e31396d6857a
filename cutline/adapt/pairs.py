"""The pictures and captions of one split, and what the base makes of them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from cutline.adapt.mix import NO_TOKEN, Pictures, Texts, pool_windows
from cutline.core.array_cache import key_of
from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError
from cutline.core.parquet import read_table
from cutline.core.progress import ProgressMeter
from cutline.corpus import caption_weights
from cutline.corpus.artifact import in_splits, read_captions
from cutline.corpus.shards import read_checksums, read_images
from cutline.encoders.features import FeatureCache
from cutline.learn.frozen import frozen

log = logging.getLogger(__name__)

HELD_OUT = 1000  # the most pictures of val, and of test
CAPTIONS_EACH = 5
CHUNK = 512


@dataclass(frozen=True)
class Pairs:
    """In a random order, in which more pictures would move none of the others."""

    ids: list[str]
    captions: list[list[str]]  # those of each picture

    @classmethod
    def read(cls, folder: Path, split: str, most: int = HELD_OUT) -> "Pairs":
        """Captions are taken as they were before any cleaning, since queries are not cleaned."""
        table = pl.DataFrame(_thinned(in_splits(read_captions(folder), [split]), folder))
        ids = sorted(table["image_id"].unique(), key=key_of)[:most]
        texts = pl.coalesce("original", "text").sort_by("id").head(CAPTIONS_EACH)
        by_picture = table.lazy().group_by("image_id").agg(texts=texts)
        chosen = pl.LazyFrame({"image_id": ids}, {"image_id": pl.String})
        found = chosen.join(by_picture, on="image_id", maintain_order="left").collect()
        return cls(ids, found["texts"].to_list())

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def texts(self) -> list[str]:
        return [text for own in self.captions for text in own]

    @property
    def owners(self) -> np.ndarray:
        """The number of each text's picture."""
        return np.repeat(np.arange(len(self)), list(map(len, self.captions)))

    def first(self, count: int) -> "Pairs":
        return Pairs(self.ids[:count], self.captions[:count])


def _thinned(captions: pa.Table, folder: Path) -> pa.Table:
    """A pair that the filter has weighed down stays with that chance."""
    if not (file := folder / caption_weights.WEIGHTS_FILE).exists():
        return captions
    weights = read_table(file, caption_weights.WEIGHTS)
    draws = np.random.default_rng(0).random(len(weights))
    gone = weights["id"].filter(pa.array(draws >= weights["weight"].to_numpy()))
    return captions.filter(pc.invert(pc.is_in(captions["id"], gone.combine_chunks())))


def encode_pictures(
    cache: FeatureCache, corpus: Path, ids: Sequence[str], with_states: Sequence[str]
) -> dict[str, bytes]:
    """Have the base encode those of a corpus's pictures that are new, and return each one's key."""
    checksums = read_checksums(corpus)
    names = {checksums[name]: name for name in ids}

    def read(hashes: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        images = read_images(corpus, [names[checksum] for checksum in hashes])
        return ((checksums[stored.image_id], stored.image) for stored in images)

    progress = cache.add_pictures(names, read, [checksums[name] for name in with_states])
    if (known := next(progress)) < len(names):
        log.info("encoding %s of %s pictures", f"{len(names) - known:,}", f"{len(names):,}")
    meter = ProgressMeter("picture", len(names), known)
    for count in progress:
        meter.advance(count)
    keys = {name: cache.picture_key(checksums[name]) for name in ids}
    if damaged := [name for name, key in keys.items() if key not in cache]:
        raise CutlineError(f"{corpus}: its copy of {damaged[0]} is damaged; ingest it again")
    return keys


def joined_windows(
    vectors: Tensor, tuned: Tensor, windows: Sequence[np.ndarray], tokens: Sequence[Sequence[int]]
) -> Texts:
    """Texts from the (N, D) vectors of all their windows, one text's after another's."""
    marks = int(windows[0][:, 1].sum() - len(tokens[0])) // len(windows[0])
    sizes = list(map(len, windows))
    counts = pad_sequence([torch.from_numpy(own[:, 1].sum(1) - marks) for own in windows], True)
    pooled = [
        pool_windows(pad_sequence(list(each.split(sizes)), True), counts)
        for each in (vectors, tuned)
    ]
    ids = pad_sequence([torch.tensor([*own, NO_TOKEN]) for own in tokens], True, NO_TOKEN)
    return Texts(pooled[0], pooled[1], ids)


class Encoded:
    """Reads from the cache what the mix takes, and passes states through the tuned `tops`.

    Args:
        exact: Encode texts in float32, as a search does. Test scores are then those of a search.
    """

    def __init__(self, cache: FeatureCache, keys: Mapping[str, bytes], exact: bool = False) -> None:
        self.cache, self.keys, self._exact = cache, keys, exact
        self.tops: Sequence[nn.Module] = ()  # the picture tower's and the text tower's, if tuned

    def add_texts(
        self, captions: Sequence[str], with_states: Sequence[str], queries: Sequence[str] = ()
    ) -> None:
        """If blocks are tuned, `with_states` are those of the captions that keep theirs."""

        def windows(own: Sequence[str]) -> Iterator[np.ndarray]:
            for chunk in in_chunks(dict.fromkeys(own), CHUNK):
                for each in self.cache.base.windows.of(chunk):
                    yield from each

        deep = [*with_states, *queries] if self.cache.blocks else []
        every = windows([*captions, *queries])
        self.cache.add_windows(every, windows(deep), len(captions), self._exact)

    def pictures(self, ids: Sequence[str], tuned: bool = True) -> Pictures:
        keys = [self.keys[name] for name in ids]
        found = self._tuned(self.tops[0] if self.tops and tuned else None, keys)
        return Pictures(self.cache.read(keys, "vectors"), self.cache.read(keys, "means"), found)

    def texts(self, texts: Sequence[str], tuned: bool = True) -> Texts:
        tokens = self.cache.base.windows.tokens(texts)
        windows = list(map(self.cache.base.windows.cut, tokens))
        flat = np.concatenate(windows)
        keys = [self.cache.key(window, self._exact) for window in flat]
        top = self.tops[1] if self.tops and tuned else None
        found = self._tuned(top, keys, torch.from_numpy(flat[:, 1]))
        return joined_windows(self.cache.read(keys, "vectors"), found, windows, tokens)

    def base_pictures(self, ids: Sequence[str]) -> np.ndarray:
        return self.cache.read([self.keys[name] for name in ids], "vectors").numpy()

    def base_texts(self, texts: Sequence[str]) -> np.ndarray:
        """As the base gives them, from their first windows."""
        keys = [self.cache.key(own[0], self._exact) for own in self.cache.base.windows.of(texts)]
        return self.cache.read(keys, "vectors").numpy()

    def _tuned(
        self, top: nn.Module | None, keys: list[bytes], masks: Tensor | None = None
    ) -> Tensor:
        if top is None:
            return torch.zeros(len(keys), 0)
        device, parts = self.cache.base.placed(), []
        for rows in in_chunks(range(len(keys)), 16):
            states = self.cache.read([keys[row] for row in rows], "states").to(device).float()
            with frozen(device):
                parts.append(
                    top.to(device)(states, None if masks is None else masks[rows].to(device))
                )
        return torch.cat(parts).cpu()
