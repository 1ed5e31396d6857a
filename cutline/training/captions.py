"""A split's captions by picture, and the order in which training meets the pictures."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cutline.artifacts.pairs import Matches

_ORDER, _EXAMPLE = range(2)  # separate random streams

Picks = list[tuple[int, np.random.Generator]]


class Shuffled:
    """An endless run of epochs, cut into full batches.

    With `weights` from 0 to 1, each is an example's chance to be in an epoch.
    """

    def __init__(
        self, examples: int, batch_size: int, seed: int, weights: np.ndarray | None = None
    ) -> None:
        self._examples, self._batch_size, self._seed = examples, batch_size, seed
        self._weights = weights
        self._length = examples if weights is None else max(1, round(weights.sum()))
        self._epoch, self._order = -1, np.empty(0, int)

    def __getitem__(self, step: int) -> Picks:
        """The examples of a batch, each with its own generator for this epoch."""
        return [
            (index, np.random.default_rng([self._seed, _EXAMPLE, epoch, index]))
            for epoch, index in self.places(step)
        ]

    def places(self, step: int) -> list[tuple[int, int]]:
        """(epoch, example) for each row of a batch."""
        found = []
        for position in range(step * self._batch_size, (step + 1) * self._batch_size):
            epoch, place = divmod(position, self._length)
            if epoch != self._epoch:
                self._epoch, self._order = epoch, self._draw(epoch)
            found.append((epoch, int(self._order[place])))
        return found

    def _draw(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self._seed, _ORDER, epoch])
        order = rng.permutation(self._examples)
        if self._weights is None:
            return order
        ends = self._weights[order].cumsum(dtype=float)  # evenly spaced points fall among these
        points = (rng.random() + np.arange(self._length)) * ends[-1] / self._length
        return order[ends.searchsorted(points)]


class CaptionsByImage:
    """Captions grouped by picture, in Arrow buffers that workers share without copying.

    If they have a `weight`, a picture's is the mean of its captions'.
    """

    def __init__(self, captions: pa.Table) -> None:
        captions = captions.sort_by([("image_id", "ascending"), ("id", "ascending")])
        counts = pc.value_counts(captions["image_id"])
        self.ids: pa.Array = counts.field("values")
        sizes = counts.field("counts").to_numpy()
        self._starts = np.concatenate([[0], sizes.cumsum()])
        self._texts = captions["text"].cast(pa.large_string()).combine_chunks()
        self.caption_ids = captions["id"]
        self.owners = np.repeat(np.arange(len(self)), sizes)  # each caption's picture
        self.weights: np.ndarray | None = None
        self.shares = 1 / sizes[self.owners]  # each caption's, of its picture's
        if "weight" in captions.column_names:
            totals = np.bincount(self.owners, own := captions["weight"].to_numpy())
            self.weights, self.shares = totals / sizes, own / totals[self.owners]

    def __len__(self) -> int:
        return len(self.ids)

    def matches(self, pairs: Path) -> Matches | None:
        """For each picture, the pictures of its captions' matches. A lone picture has none."""
        matches = Matches(pairs, self.caption_ids, self.owners)
        return matches if matches.complete else None

    def texts_of(self, index: int) -> tuple[np.ndarray, list[str]]:
        """A picture's captions, and their places among all."""
        start, end = self._starts[index : index + 2]
        return np.arange(start, end), self._texts[start:end].to_pylist()

    def pick(self, index: int, rng: np.random.Generator) -> str:
        start, end = self._starts[index : index + 2]
        if self.weights is None:
            return str(self._texts[rng.integers(start, end)].as_py())
        return str(self._texts[start + rng.choice(end - start, p=self.shares[start:end])].as_py())
