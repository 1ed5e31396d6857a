"""Detect false negatives among the in-batch negatives of event pairs."""

import numpy as np
from scipy.sparse import csr_array

from cutline.dynamics.events import EventPairs


class FalseNegatives:
    """Knows which events truly follow which, so that they are not used as negatives."""

    def __init__(self, known: EventPairs, texts: int) -> None:
        marks = np.ones(len(known), bool)
        self._follows = csr_array((marks, (known.earlier, known.later)), (texts, texts))

    def mask(self, rows: EventPairs, columns: EventPairs) -> np.ndarray:
        """Mark where a row's earlier event and a column's later event are no valid negative.

        That is when they are in the same sequence, are the same sentence, or form a true pair
        anywhere. The mask is (rows, columns).
        """
        return np.asarray(
            (rows.sequence[:, None] == columns.sequence)
            | (rows.earlier[:, None] == columns.later)
            | self._follows[rows.earlier][:, columns.later].toarray()
        )
