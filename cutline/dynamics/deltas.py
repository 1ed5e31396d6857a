"""The weights of a caption's likely past and future in DCS (Ma et al., Eq. 6)."""

from dataclasses import dataclass

import numpy as np

from cutline.core.errors import CutlineError
from cutline.dynamics.dcs import chunks
from cutline.dynamics.events import Pairs


@dataclass(frozen=True)
class Term:
    """For each pair of a now event and its before (for δ) or its after (for δ_T)."""

    lengths: np.ndarray  # ‖now Wᵀ‖, or ‖now W‖
    causality: np.ndarray  # f(before, now), or f(now, after)
    sequence: np.ndarray
    now: np.ndarray  # the sentence, which with its sequence stands for a picture

    def weight(self, estimator: str, rows: np.ndarray | slice = slice(None)) -> float:
        """Each picture counts once, however many befores or afters it has.

        The paper's mean of ratios is ruled by the few pairs whose f is near 0.
        """
        pictures = np.stack([self.sequence[rows], self.now[rows]])
        _, picture_of_row, counts = np.unique(
            pictures, axis=1, return_inverse=True, return_counts=True
        )
        lengths, causality, shares = (
            self.lengths[rows],
            self.causality[rows],
            1 / counts[picture_of_row.ravel()],
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            is_papers = estimator == "mean_of_ratios"
            ratio = (
                shares @ (lengths / causality) / shares.sum()
                if is_papers
                else (shares @ lengths) / (shares @ causality)
            )
        if not np.isfinite(ratio) or (not is_papers and ratio <= 0):
            raise CutlineError("delta has no value, as W gives true pairs a score of 0 or less")
        return float(ratio**2)


def terms(w: np.ndarray, vectors: np.ndarray, pairs: Pairs) -> tuple[Term, Term]:
    """Those of δ and δ_T."""
    back, ahead, causality = np.empty((3, len(pairs)))
    for part in chunks(len(pairs)):
        earlier, later = vectors[pairs.earlier[part]], vectors[pairs.later[part]]
        foreseen = earlier @ w
        back[part], ahead[part] = (
            np.linalg.norm(later @ w.T, axis=1),
            np.linalg.norm(foreseen, axis=1),
        )
        causality[part] = np.einsum("ij,ij->i", foreseen, later)
    sides = (back, pairs.later_is_now, pairs.later), (ahead, pairs.earlier_is_now, pairs.earlier)
    before, after = (
        Term(lengths[rows], causality[rows], pairs.sequence[rows], now[rows])
        for lengths, rows, now in sides
    )
    return before, after
