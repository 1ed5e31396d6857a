"""Captions' vectors under one model, each encoded once."""

from collections.abc import Sequence

import numpy as np

from cutline.core.cache import cache_folder
from cutline.core.memo import Memo, key_of
from cutline.encoders.embedder import Embedder


class CaptionVectors:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._memo = Memo(cache_folder("captions", embedder.digest) / "vectors.sqlite")

    def of(self, texts: Sequence[str]) -> np.ndarray:
        if new := [text for text in texts if key_of(text) not in self._memo]:
            self.put(new, self._embedder.texts(new))
        return np.stack([self._memo[key_of(text)]["vector"] for text in texts]).astype(np.float32)

    def put(self, texts: Sequence[str], vectors: np.ndarray) -> None:
        halves = ({"vector": vector} for vector in vectors.astype(np.float16))
        self._memo.put(zip(map(key_of, texts), halves, strict=True))

    def close(self) -> None:
        self._memo.close()
