"""Choose the weights of a mix on the validation split, or find that the base is as good.

`adapt.mix` explains the mix, its parts and its rows. A gain is a metric's value for the adapted
model minus its value for the base.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cutline.adapt.measures import (
    average_precisions,
    by_picture,
    log_likelihoods,
    standard_error,
    true_pair_ranks,
)
from cutline.adapt.mix import CENTRING, LONG, NAMES, SHORT, Mix, TextFeatures

CCA_WEIGHTS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)  # relative to the base's, after `_scales`
TUNED_WEIGHTS = (0.0, 0.5, 1.0, 2.0)
HUBNESS_WEIGHTS = (0.0, 0.75)
_SIGNIFICANT_Z = 1.645  # standard errors, which is a one-sided test at 5%
_ABOVE_CHANCE_Z = 3.0


@dataclass(frozen=True)
class Queries:
    """Validation queries of one kind, with the base's scores and the right answers."""

    texts: TextFeatures
    base: np.ndarray  # (queries, pictures) the base's own scores
    truth: np.ndarray  # each caption's picture, or (phrases, pictures) which are relevant


@dataclass(frozen=True)
class Choice:
    """The outcome of the search: whether to fall back on the base, and the figures behind that."""

    fallback_reason: str | None  # why the base is kept
    figures: dict[str, Any]  # on the validation split, for the record


class WeightSearch:
    """A grid search on the validation split, which sets a mix's weights, bank and centres.

    Args:
        parts: `Mix.picture_parts` of the validation pictures.
        phrases: Two sets, which stand for short queries and for class names, or else none.
        bank: The train captions against which hubness is measured.
    """

    def __init__(
        self,
        mix: Mix,
        parts: Tensor,
        captions: Queries,
        phrases: Sequence[Queries],
        bank: TextFeatures,
    ) -> None:
        self._mix, self._parts, self._bank = mix, parts, bank
        self._captions, self._phrases = captions, phrases
        self._tuned = TUNED_WEIGHTS if mix.spec.tuned else (0.0,)

    def choose(self) -> Choice:
        """Set the mix's weights in place, and decide whether it beats the base.

        It does if phrases or captions gain significantly, the captions' log-likelihood does not
        fall, and their mean reciprocal rank falls by at most one standard error.
        """
        if not self._cca_beats_chance():
            return Choice("the captions did not predict their pictures any better than chance", {})
        short = self._for_phrases(SHORT)
        long = self._for_captions()
        self._for_phrases(NAMES)
        owners = self._captions.truth
        reciprocal_ranks = 1 / true_pair_ranks(self._scores(self._captions.texts), owners)
        base = 1 / true_pair_ranks(self._captions.base, owners)
        figures = {
            "image_mrr": {"model": reciprocal_ranks.mean(), "base": base.mean()},
            "log_likelihood_gain": [long.mean(), standard_error(long)],
            "weights": self._mix.weights.tolist(),
        }
        gains = [each for each in (short, long) if each is not None]
        in_mrr = by_picture(reciprocal_ranks - base, owners)
        clear = any(gain.mean() > _SIGNIFICANT_Z * standard_error(gain) for gain in gains)
        if clear and long.mean() >= 0 and in_mrr.mean() >= -standard_error(in_mrr):
            return Choice(None, figures)
        return Choice("no adapted model clearly beat it on the validation pictures", figures)

    def _cca_beats_chance(self) -> bool:
        """Whether CCA alone, which starts from nothing, finds pictures better than chance does."""
        # The columns are the base, CCA, the tuned blocks and hubness.
        self._mix.weights[:] = torch.tensor([0.0, 1, 0, 0])
        self._scale_hubness()
        owners = self._captions.truth
        scores = self._scores(self._captions.texts)
        true_scores = scores[np.arange(len(owners)), owners, None]
        # The share of pictures that the true one beats, less the share that beat it: 0 by chance.
        edge = by_picture(np.sign(true_scores - scores).mean(1), owners)
        return bool(edge.mean() > _ABOVE_CHANCE_Z * standard_error(edge))

    def _for_phrases(self, row: int) -> np.ndarray | None:
        """Set the weights of the row `SHORT` or `NAMES`, and return each query's gain.

        The metric is average precision. Phrases from the corpus's own captions flatter what was
        fitted to them, so the smallest weights within one standard error of the best are taken. If
        none gain, the row is set to the base and the result is None. Class names are judged the
        other way round: by ranking the phrases for each picture.
        """
        mix, orient = self._mix, np.transpose if row == NAMES else np.asarray
        if not self._phrases:
            self._as_base(row)
            return None
        phrases = self._phrases[row == NAMES]
        if row == NAMES:
            mix.class_centre[:] = CENTRING * self._parts.mean(0)
        scales, gains = self._scales(phrases.texts, row), {}
        base = average_precisions(orient(phrases.base), orient(phrases.truth))
        # Short queries skip the first pair, (0, 0). Class names can gain by `class_centre` alone.
        for cca, tuned in sorted(product(CCA_WEIGHTS, self._tuned), key=sum)[row == SHORT :]:
            mix.weights[row] = scales * torch.tensor([1, cca, tuned, 0])
            scores = self._scores(phrases.texts, row)
            gains[cca, tuned] = average_precisions(orient(scores), orient(phrases.truth)) - base
        if len(base) > 1:
            best = max(gains.values(), key=np.mean)
            for (cca, tuned), gain in gains.items():
                if (best - gain).mean() <= standard_error(best - gain) and gain.mean() > 0:
                    mix.weights[row] = scales * torch.tensor([1, cca, tuned, 0])
                    return gain
        self._as_base(row)
        return None

    def _as_base(self, row: int) -> None:
        """Make a row of the mix score as the base does, and clear `class_centre`."""
        self._mix.weights[row] = torch.tensor([1.0, 0, 0, 0])
        self._mix.centres[row, : self._mix.spec.width] = 0
        self._mix.class_centre.zero_()

    def _for_captions(self) -> np.ndarray:
        """Set the best weights for captions, and return each picture's gain in log-likelihood."""
        mix, captions = self._mix, self._captions
        base = log_likelihoods(captions.base, captions.truth)
        scales = self._scales(captions.texts, LONG)

        def gain(weights: tuple[float, ...]) -> np.ndarray:
            mix.weights[LONG] = scales * torch.tensor([1, *weights])
            mix.bank[:] = mix.weighted_parts(self._bank, self._only(self._bank, LONG))
            self._scale_hubness()
            likelihoods = log_likelihoods(self._scores(captions.texts), captions.truth)
            return by_picture(likelihoods - base, captions.truth)

        tried = product(CCA_WEIGHTS, self._tuned, HUBNESS_WEIGHTS)
        # `gain` changes the mix, so the outer call leaves the best weights in place.
        return gain(max(tried, key=lambda weights: gain(weights).mean()))

    def _scale_hubness(self) -> None:
        """Store the validation pictures' mean hubness, and its clip: 3 standard deviations."""
        hubness = self._mix.hubness_of(self._parts)
        self._mix.hubness[:] = torch.stack([hubness.mean(), (3 * hubness.std()).clamp(min=1e-6)])

    def _scales(self, texts: TextFeatures, row: int) -> Tensor:
        """Return the factors that give each part's scores the standard deviation of the base's."""
        mix = self._mix
        mix.weights[row] = 1
        text_parts = mix.weighted_parts(texts, self._only(texts, row)).split(mix.spec.parts, 1)
        both = zip(text_parts, self._parts.split(mix.spec.parts, 1), strict=True)
        spreads = torch.stack([(text @ picture.T).std(1).mean() for text, picture in both])
        return torch.cat([(spreads[0] / spreads).nan_to_num(0, 0), torch.ones(1)])

    def _scores(self, texts: TextFeatures, row: int | None = None) -> np.ndarray:
        """Score the validation pictures for each text.

        Captions and class names go through the final vectors, as in a search. Phrases skip that
        step, because they have no hubness penalty.
        """
        mix = self._mix
        if row == SHORT:
            return (mix.weighted_parts(texts, self._only(texts, row)) @ self._parts.T).numpy()
        return (mix.texts(texts, names=row == NAMES) @ mix.pictures(self._parts).T).numpy()

    @staticmethod
    def _only(texts: TextFeatures, row: int) -> Tensor:
        """Return (B, 3) shares that give every text this row of weights, whatever its length."""
        return torch.eye(3)[row].expand(len(texts.vectors), 3)
