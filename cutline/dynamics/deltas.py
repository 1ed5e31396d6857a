"""The weights of a caption's likely past and future in DCS (Ma et al., Eq. 6)."""

from dataclasses import dataclass

import numpy as np

from cutline.core.errors import CutlineError
from cutline.dynamics.dcs import chunks
from cutline.dynamics.events import EventPairs


@dataclass(frozen=True)
class DeltaTerm:
    """The per-pair values from which one weight of DCS is estimated.

    For δ, a pair is a now event and an event before it. For δ_T, it is a now event and an event
    after it.
    """

    lengths: np.ndarray  # ‖now Wᵀ‖, or ‖now W‖
    causality: np.ndarray  # f(before, now), or f(now, after)
    sequence: np.ndarray
    now: np.ndarray  # the sentence, which with its sequence stands for a picture

    def weight(self, estimator: str, rows: np.ndarray | slice = slice(None)) -> float:
        """Estimate the weight, counting each picture once however many pairs it has.

        The paper's mean of ratios is dominated by the few pairs whose f is near 0.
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
            raise CutlineError(
                "delta cannot be estimated, as W gives true pairs a score of 0 or less"
            )
        return float(ratio**2)


def terms(w: np.ndarray, vectors: np.ndarray, pairs: EventPairs) -> tuple[DeltaTerm, DeltaTerm]:
    """Compute the terms of δ and of δ_T."""
    back, ahead, causality = np.empty((3, len(pairs)))
    for part in chunks(len(pairs)):
        earlier, later = vectors[pairs.earlier[part]], vectors[pairs.later[part]]
        predicted_later = earlier @ w
        back[part], ahead[part] = (
            np.linalg.norm(later @ w.T, axis=1),
            np.linalg.norm(predicted_later, axis=1),
        )
        causality[part] = np.einsum("ij,ij->i", predicted_later, later)
    sides = (back, pairs.later_is_now, pairs.later), (ahead, pairs.earlier_is_now, pairs.earlier)
    before, after = (
        DeltaTerm(lengths[rows], causality[rows], pairs.sequence[rows], now[rows])
        for lengths, rows, now in sides
    )
    return before, after
