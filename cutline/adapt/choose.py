"""Choose the weights of a mix on the validation split, or find that the base is as good."""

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

CCA_WEIGHTS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)  # the base's is 1, with all parts spread alike
TUNED_WEIGHTS = (0.0, 0.5, 1.0, 2.0)
HUBNESS_WEIGHTS = (0.0, 0.75)
_SIGNIFICANT_Z = 1.645  # standard errors, which is a one-sided test at 5%
_ABOVE_CHANCE_Z = 3.0


@dataclass(frozen=True)
class Queries:
    texts: TextFeatures
    base: np.ndarray  # (queries, pictures) the base's own scores
    truth: np.ndarray  # each caption's picture, or (phrases, pictures) which are relevant


@dataclass(frozen=True)
class Choice:
    fallback_reason: str | None  # why the base is kept
    figures: dict[str, Any]  # on the validation split, for the record


class WeightSearch:
    """Sets a mix's weights, its bank and its centres.

    Args:
        parts: Of the validation pictures.
        phrases: Those that stand for short queries, and those that stand for class names.
        bank: Train captions.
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
        self._mix.weights[:] = torch.tensor([0.0, 1, 0, 0])
        self._scale_hubness()
        owners = self._captions.truth
        scores = self._scores(self._captions.texts)
        true_scores = scores[np.arange(len(owners)), owners, None]
        edge = by_picture(np.sign(true_scores - scores).mean(1), owners)
        return bool(edge.mean() > _ABOVE_CHANCE_Z * standard_error(edge))

    def _for_phrases(self, row: int) -> np.ndarray | None:
        """The mildest mix within a standard error of the best. Returns each phrase's gain.

        Phrases from the corpus's own captions flatter what was fitted to them, hence the mildest.
        Class names are judged the other way round: by ranking the phrases for each picture.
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
        # With no fitted part a query has nothing to gain, but a class name has its discount.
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
        self._mix.weights[row] = torch.tensor([1.0, 0, 0, 0])
        self._mix.centres[row, : self._mix.spec.width] = 0
        self._mix.class_centre.zero_()

    def _for_captions(self) -> np.ndarray:
        """The best mix. Returns each picture's gain in log-likelihood."""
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
        return gain(max(tried, key=lambda weights: gain(weights).mean()))

    def _scale_hubness(self) -> None:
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
        return torch.eye(3)[row].expand(len(texts.vectors), 3)
