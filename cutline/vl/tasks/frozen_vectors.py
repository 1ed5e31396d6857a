"""The inputs of the linear baselines: a sentence embedding, and the whole picture's feature."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge

from cutline.encoders.embedder import unit
from cutline.encoders.sentences import load_encoder
from cutline.vl.jobs import PictureSet
from cutline.vl.training.collate import Example
from cutline.vl.training.pictures import PictureStore

MAX_EXAMPLES = 50_000
RIDGE = 10.0

Vectors = Callable[[Sequence[Example]], np.ndarray]


def text_of(example: Example) -> str:
    return " ".join(span.text for span in example.spans)


def _picture_of(example: Example) -> str:
    return str(example.image_id)


class FrozenVectors:
    """Text and picture vectors of unit length, each centred on the `learned` examples."""

    def __init__(
        self,
        encoder: str,
        data: PictureSet,
        learned: Sequence[Example],
        others: Sequence[Example],
        scratch: Path,
    ) -> None:
        texts, ids = (sorted({*map(key, [*learned, *others])}) for key in (text_of, _picture_of))
        vectors = load_encoder(encoder).encode(texts, show_progress_bar=False)
        pictures = PictureStore(data, ids, scratch)
        features = np.stack([pictures[name].regions.features[0] for name in ids], dtype=np.float32)
        self.texts = _centred(texts, vectors, text_of, learned)
        self.pictures = _centred(ids, features, _picture_of, learned)

    def text_to_picture_map(self, matched: Sequence[Example]) -> Vectors:
        """Fit a ridge regression from text vectors to picture vectors on matching pairs."""
        ridge = Ridge(RIDGE).fit(self.texts(matched), self.pictures(matched))
        return lambda examples: unit(ridge.predict(self.texts(examples)))

    def fit(self, matched: Sequence[Sequence[Example]]) -> Vectors:
        """Return a function that gives the (N, 1) cosine of a picture with its text's prediction.

        `matched` are in folds, and a picture is scored by the map that saw none of its own fold.
        So the pairs that a classifier learns from fit no better than new ones will.
        """
        fold_of = {each.image_id: at for at, fold in enumerate(matched) for each in fold}
        maps = [
            self.text_to_picture_map(
                [each for at, fold in enumerate(matched) if at != left for each in fold]
            )
            for left in range(len(matched) + 1)
        ]

        def cosines(examples: Sequence[Example]) -> np.ndarray:
            folds = np.array([fold_of.get(each.image_id, len(matched)) for each in examples])
            similarities = np.zeros((len(examples), 1), np.float32)
            for at in np.unique(folds):
                fold_examples = [examples[row] for row in np.flatnonzero(folds == at).tolist()]
                similarities[folds == at, 0] = (
                    maps[at](fold_examples) * self.pictures(fold_examples)
                ).sum(1)
            return similarities

        return cosines


def _centred(
    keys: Sequence[str],
    vectors: np.ndarray,
    key: Callable[[Example], str],
    learned: Sequence[Example],
) -> Vectors:
    rows = {each: row for row, each in enumerate(keys)}
    centred = unit(vectors - vectors[[rows[key(each)] for each in learned]].mean(0))
    return lambda examples: centred[[rows[key(each)] for each in examples]]
