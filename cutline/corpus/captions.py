"""A split's captions, by picture."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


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
        self.shares = 1 / sizes[self.owners]  # each caption's share of its picture's weight
        if "weight" in captions.column_names:
            totals = np.bincount(self.owners, weights := captions["weight"].to_numpy())
            self.weights, self.shares = totals / sizes, weights / totals[self.owners]

    def __len__(self) -> int:
        return len(self.ids)

    def texts_of(self, index: int) -> tuple[np.ndarray, list[str]]:
        """Return the row numbers and the texts of one picture's captions."""
        start, end = self._starts[index : index + 2]
        return np.arange(start, end), self._texts[start:end].to_pylist()

    def pick(self, index: int, rng: np.random.Generator) -> str:
        """Sample one of a picture's captions, by weight if the captions have weights."""
        start, end = self._starts[index : index + 2]
        if self.weights is None:
            return str(self._texts[rng.integers(start, end)].as_py())
        return str(self._texts[start + rng.choice(end - start, p=self.shares[start:end])].as_py())
