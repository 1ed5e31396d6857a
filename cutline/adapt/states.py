"""Pass each picture and text through the base once, and keep what fitting needs of it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cutline.core import ranks
from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError
from cutline.core.machine import Machine
from cutline.core.memo import Memo, key_of
from cutline.core.progress import Meter
from cutline.corpus.shards import read_images
from cutline.encoders import towers
from cutline.encoders.hub import HubEmbedder, windows_at_once
from cutline.encoders.towers import Pass
from cutline.learn.frozen import frozen
from cutline.pictures.decode import decode

_HALF = float(np.finfo(np.float16).max)


class StateCache:
    """Keyed by the base's weights, its code and its input, so any run may use what another left.

    Every picture has its `vectors` and `means`, and every window its `vectors`. Only some have
    their `states`, the input of the last `blocks` blocks, which are 30 times larger.
    """

    def __init__(self, base: HubEmbedder, blocks: int, file: Path) -> None:
        self.base, self.blocks = base, blocks
        self._used: set[bytes] = set()
        self._code = Path(towers.__file__).read_text(encoding="utf-8")
        self._memo, self._device = Memo(file), base.placed()

    def key(self, given: np.ndarray) -> bytes:
        """Of a picture's pixels, or of a window."""
        return key_of(self.base.digest, self._code, given.tobytes())

    def __contains__(self, key: bytes) -> bool:
        return key in self._memo

    def add_pictures(
        self, corpus: Path, ids: Collection[str], with_states: Collection[str]
    ) -> dict[str, bytes]:
        """Encode those of a corpus's pictures that are not here yet. Return each one's key."""
        machine, network = Machine.from_environment(), self.base.network

        def pixels(names: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
            with ThreadPoolExecutor(machine.threads) as pool:
                for chunk in in_chunks(read_images(corpus, names), 64):
                    found = pool.map(lambda each: self.base.pixels(decode(each.image)), chunk)
                    yield from zip((each.image_id for each in chunk), found, strict=True)

        def encode(chunk: list[np.ndarray]) -> Pass:
            images = torch.from_numpy(np.stack(chunk)).to(self._device)
            return network.pictures(network.normalised(images), self.blocks)

        keys = {name: self.key(found) for name, found in pixels(ids)}
        deep = {keys[name] for name in with_states}
        new = {key: name for name, key in keys.items() if self._lacks(key, deep)}
        items = ((keys[name], found) for name, found in pixels(new.values()))
        size = machine.micro_batch or (8 if self._device.type == "cpu" else 64)
        meter = Meter("picture", len(keys), len(keys) - len(new))
        for count in self._fill(items, encode, size, deep):
            meter.advance(count)
        return keys

    def add_windows(
        self, windows: Iterable[np.ndarray], with_states: Iterable[np.ndarray], captions: int
    ) -> None:
        """Likewise for (2, T) windows of text. Progress is given in so many `captions`."""
        deep = {self.key(window) for window in with_states}
        keyed = {self.key(window): window for window in windows}
        new = [(key, window) for key, window in keyed.items() if self._lacks(key, deep)]

        def encode(chunk: list[np.ndarray]) -> Pass:
            stacked = torch.from_numpy(np.stack(chunk)).to(self._device)
            found = self.base.network.windows(stacked, self.blocks)
            return found._replace(means=found.means[:, :1])  # nothing reads a text's

        each = captions / max(1, len(keyed))
        meter = Meter("caption", captions, each * (len(keyed) - len(new)))
        for count in self._fill(new, encode, windows_at_once(self._device), deep):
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

    def _fill(
        self,
        items: Iterable[tuple[bytes, np.ndarray]],
        encode: Callable[[list[np.ndarray]], Pass],
        size: int,
        deep: Collection[bytes],
    ) -> Iterator[int]:
        """Ranks take turns, and the first stores. Yields how many each chunk has added."""

        @frozen(self._device)
        def work(chunk: list[tuple[bytes, np.ndarray]]) -> ranks.Arrays:
            found = encode([content for _, content in chunk])
            states = found.states[[key in deep for key, _ in chunk]].clamp(-_HALF, _HALF).half()
            if not found.vectors.isfinite().all():
                raise CutlineError(f"{self.base.name}: gives vectors that are not finite")
            return {k: t.cpu().numpy() for k, t in found._replace(states=states)._asdict().items()}

        ranks.wait()  # until all have looked what is lacking
        for chunk, found in ranks.in_turns(in_chunks(items, size), work):
            if ranks.is_first():
                keys = [key for key, _ in chunk]
                rows = zip(keys, found["vectors"], found["means"], strict=True)
                kept = zip((key for key in keys if key in deep), found["states"], strict=True)
                self._memo.put(
                    [(key, {"vectors": vector, "means": mean}) for key, vector, mean in rows]
                    + [(self._states_key(key), {"states": states}) for key, states in kept]
                )
            yield len(chunk)
        ranks.wait()
