"""Which crossed pairs of events are not false after all."""

import numpy as np
from scipy.sparse import csr_array

from cutline.dynamics.events import Pairs


class Negatives:
    def __init__(self, known: Pairs, texts: int) -> None:
        marks = np.ones(len(known), bool)
        self._follows = csr_array((marks, (known.earlier, known.later)), (texts, texts))

    def false(self, rows: Pairs, columns: Pairs) -> np.ndarray:
        """(rows, columns): where a row's earlier event with a column's later one is no negative.

        That is when they are of one sequence, are one sentence, or are a true pair anywhere.
        """
        return np.asarray(
            (rows.sequence[:, None] == columns.sequence)
            | (rows.earlier[:, None] == columns.later)
            | self._follows[rows.earlier][:, columns.later].toarray()
        )
