"""A model's scores for the queries of one held-out split, from the cache."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cutline.adapt.mix import Mix
from cutline.adapt.pairs import CHUNK, CachedFeatures, CaptionedSplit
from cutline.adapt.phrases import phrase_matrix
from cutline.adapt.thresholds import Cases, class_cases, search_cases
from cutline.core.chunks import in_chunks


class SplitScores:
    """Similarity matrices on a held-out split, of an adapted model or, with no `mix`, its base.

    `captions`, `phrases` and `names` (the phrases, embedded as class names) are (texts, pictures)
    cosines. `holds` is the (phrases, pictures) mask of which pictures' captions have each phrase.
    """

    def __init__(
        self,
        mix: Mix | None,
        encoded: CachedFeatures,
        pairs: CaptionedSplit,
        phrases: Sequence[str],
    ) -> None:
        self._mix, self._encoded, self._pairs, self._phrases = mix, encoded, pairs, phrases
        self.holds = phrase_matrix(phrases, pairs.captions)
        self.pictures = (
            mix.pictures(mix.picture_parts(encoded.pictures(pairs.ids))).numpy()
            if mix
            else encoded.base_pictures(pairs.ids)
        )

    def scores(self, texts: Sequence[str], names: bool = False) -> np.ndarray:
        """Return the (texts, pictures) matrix of cosines."""
        parts = [np.zeros((0, self.pictures.shape[1]), np.float32)]
        for chunk in in_chunks(texts, CHUNK):
            adapted = self._mix.texts(self._encoded.texts(chunk), names) if self._mix else None
            parts.append(self._encoded.base_texts(chunk) if adapted is None else adapted.numpy())
        return np.asarray(np.concatenate(parts) @ self.pictures.T)

    @cached_property
    def captions(self) -> np.ndarray:
        return self.scores(self._pairs.texts)

    @cached_property
    def phrases(self) -> np.ndarray:
        return self.scores(self._phrases)

    @cached_property
    def names(self) -> np.ndarray:
        return self.scores(self._phrases, names=True)

    def cases(self, absent: Sequence[str]) -> dict[str, Cases]:
        """Collect the scores that set or test each threshold. No caption names `absent`."""
        return {
            "search": search_cases(self.phrases, self.holds, self.scores(absent)),
            "classify": class_cases(self.names, self.holds),
        }
