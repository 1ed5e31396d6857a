"""Pass each picture and text through the base once, and keep what fitting needs of it."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cutline.core import ranks
from cutline.core.chunks import in_chunks, mapped_ahead
from cutline.core.errors import CutlineError
from cutline.core.machine import Machine
from cutline.core.memo import Memo, key_of
from cutline.core.progress import Meter
from cutline.corpus.artifact import read_captions
from cutline.corpus.shards import StoredImage, read_images
from cutline.encoders import int8, towers
from cutline.encoders.hub import HubEmbedder
from cutline.encoders.precision import (
    CHECKED,
    Precision,
    converted,
    keeps_vectors,
    offered,
    running,
)
from cutline.encoders.towers import Pass, Tower
from cutline.learn.lanes import lanes

log = logging.getLogger(__name__)

_HALF = float(np.finfo(np.float16).max)
_Keyed = tuple[bytes, np.ndarray]


class StateCache:
    """Keyed by the base's weights, code, precision and input, so any run may use what another left.

    Every picture has its `vectors` and `means`, and every window its `vectors`. Only some have
    their `states`, the input of the last `blocks` blocks, which are 30 times larger.
    """

    def __init__(self, base: HubEmbedder, blocks: int, file: Path, corpus: Path) -> None:
        self.base, self.blocks, self._corpus = base, blocks, corpus
        self._used: set[bytes] = set()
        self._memo, self._device = Memo(file), base.placed()
        self._quick: dict[tuple[Tower, Precision], Tower] = {}
        code = (Path(str(module.__file__)).read_bytes() for module in (towers, int8))
        self._model = key_of(base.digest, *code)
        self.precision = self._checked_precision()

    def key(self, given: np.ndarray, exact: bool = False) -> bytes:
        """Of a picture's pixels, or of a window. One that is `exact` is encoded in float32."""
        return key_of(self._model, "float32" if exact else self.precision, given.tobytes())

    def __contains__(self, key: bytes) -> bool:
        return key in self._memo

    def add_pictures(self, ids: Collection[str], with_states: Collection[str]) -> dict[str, bytes]:
        """Encode those of the corpus's pictures that are not here yet. Return each one's key."""
        network, threads = self.base.network, Machine.from_environment().threads

        def pixels(names: Collection[str]) -> Iterator[tuple[StoredImage, np.ndarray]]:
            stored = read_images(self._corpus, names)
            return mapped_ahead(self._pixels, stored, threads)

        def encode(tower: Tower, images: Tensor) -> Pass:
            return tower.run(network.normalised(images), None, self.blocks)

        keys = {each.image_id: self.key(found) for each, found in pixels(ids)}
        deep = {keys[name] for name in with_states}
        if new := {key: name for name, key in keys.items() if self._lacks(key, deep)}:
            log.info("encoding %s of %s pictures", f"{len(new):,}", f"{len(keys):,}")
        items = ((keys[each.image_id], found) for each, found in pixels(new.values()))
        meter = Meter("picture", len(keys), len(keys) - len(new))
        for count in self._fill(items if new else None, network.picture_tower, encode, 1, deep):
            meter.advance(count)
        return keys

    def add_windows(
        self,
        windows: Iterable[np.ndarray],
        with_states: Iterable[np.ndarray],
        captions: int,
        exact: bool = False,
    ) -> None:
        """Likewise for (2, T) windows of text. Progress is given in so many `captions`."""
        deep = {self.key(window, exact) for window in with_states}
        keyed = {self.key(window, exact): window for window in windows}
        new = [(key, window) for key, window in keyed.items() if self._lacks(key, deep)]

        def encode(tower: Tower, stacked: Tensor) -> Pass:
            found = tower.run(stacked[:, 0], stacked[:, 1], self.blocks)
            return found._replace(means=found.means[:, :1])  # nothing reads a text's

        each = captions / max(1, len(keyed))
        noun, tower = "test caption" if exact else "caption", self.base.network.text_tower
        meter = Meter(noun, captions, each * (len(keyed) - len(new)))
        for count in self._fill(new or None, tower, encode, 4, deep, exact):
            meter.advance(each * count)

    def read(self, keys: Sequence[bytes], name: str) -> Tensor:
        """The `vectors`, `means` or `states` of each key, stacked."""
        places = map(self._states_key, keys) if name == "states" else keys
        return torch.from_numpy(np.stack([self._memo[place][name] for place in places]))

    def drop_unused(self) -> None:
        """Delete all that has not been asked for since this was opened."""
        self._memo.keep_only(self._used)

    def close(self) -> None:
        self._memo.close()

    def _states_key(self, key: bytes) -> bytes:
        return key_of(key, str(self.blocks))

    def _lacks(self, key: bytes, deep: Collection[bytes]) -> bool:
        wanted = [key, self._states_key(key)] if key in deep else [key]
        self._used.update(wanted)
        return not all(each in self._memo for each in wanted)

    def _pixels(self, stored: StoredImage) -> np.ndarray:
        return self.base.file_pixels(stored.image)

    def _in(self, precision: Precision, tower: Tower) -> Tower:
        if (tower, precision) not in self._quick:
            self._quick[tower, precision] = converted(tower, tower, precision)
        return self._quick[tower, precision]

    def _checked_precision(self) -> Precision:
        """One for all ranks and both towers. The cache remembers how the check went."""
        precision = offered(self.base.network.picture_tower, self._device)
        if set(ranks.exchange_json(precision)) != {precision} or precision == "float32":
            return "float32"
        self._used.add(key := key_of(self._model, precision))
        if ranks.is_first() and key not in self._memo:
            self._memo.put([(key, {"kept": np.array([self._keeps_vectors(precision)])})])
        ranks.wait()
        return precision if self._memo[key]["kept"][0] else "float32"

    def _keeps_vectors(self, precision: Precision) -> bool:
        network = self.base.network
        pixels = np.stack(list(map(self._pixels, islice(read_images(self._corpus), CHECKED))))
        texts = read_captions(self._corpus)["text"][:CHECKED].to_pylist()
        windows = np.stack([own[0] for own in self.base.windows.of(texts)])
        images, stacked = (torch.from_numpy(each).to(self._device) for each in (pixels, windows))
        inputs = {
            network.picture_tower: [network.normalised(images)],
            network.text_tower: [stacked[:, 0], stacked[:, 1]],
        }
        return all(keeps_vectors(t, self._in(precision, t), *own) for t, own in inputs.items())

    def _fill(
        self,
        items: Iterable[_Keyed] | None,
        tower: Tower,
        encode: Callable[[Tower, Tensor], Pass],
        at_once: int,
        deep: Collection[bytes],
        exact: bool = False,
    ) -> Iterator[int]:
        """Ranks take turns, and the first stores. Yields how many each chunk has added."""
        ranks.wait()  # until all have looked what is lacking
        if items is None:
            return
        precision: Precision = "float32" if exact else self.precision
        quick = self._in(precision, tower)

        def batch(keyed: list[_Keyed]) -> ranks.Arrays:
            inputs = torch.from_numpy(np.stack([content for _, content in keyed]))
            with running(precision, self._device):
                found = encode(quick, inputs.to(self._device))
            if not found.vectors.isfinite().all():
                raise CutlineError(f"{self.base.name}: gives vectors that are not finite")
            states = found.states[:, : None if deep else 0].clamp(-_HALF, _HALF).half()
            return {k: t.cpu().numpy() for k, t in found._replace(states=states)._asdict().items()}

        with lanes(self._device, batch, at_once, 64 * at_once) as (work, size):
            for chunk, found in ranks.in_turns(in_chunks(items, size), work):
                if ranks.is_first():
                    keys = [key for key, _ in chunk]
                    rows = zip(keys, found["vectors"], found["means"], strict=True)
                    states = zip(keys, found["states"], strict=True)
                    self._memo.put(
                        [(key, {"vectors": vector, "means": mean}) for key, vector, mean in rows]
                        + [(self._states_key(k), {"states": own}) for k, own in states if k in deep]
                    )
                yield len(chunk)
        ranks.wait()
