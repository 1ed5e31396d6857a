"""Proportions (called shares) and means, with their 95% confidence intervals."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value with its 95% interval, from `n` examples."""

    value: float
    low: float
    high: float
    n: int


def share(correct: np.ndarray) -> Estimate:
    """The mean of (N,) outcomes, with Wilson's interval."""
    hits, n = int(correct.sum()), len(correct)
    low, high = binomtest(hits, n).proportion_ci(method="wilson")
    return Estimate(hits / n, min(float(low), hits / n), max(float(high), hits / n), n)


def share_over_draws(correct: np.ndarray, rng: np.random.Generator) -> Estimate:
    """The mean of (D, N) outcomes of D classifiers on the same N pictures.

    Both the draws and the pictures are samples, so the bootstrap resamples both.
    """
    draws, n = correct.shape
    if correct.all() or not correct.any():  # a bootstrap would claim certainty
        return share(correct[0])
    outcomes = correct.astype(np.float64)
    means = [
        rng.multinomial(draws, np.full(draws, 1 / draws))
        @ outcomes
        @ np.bincount(rng.integers(n, size=n), minlength=n)
        / (draws * n)
        for _ in range(RESAMPLES)
    ]
    return _from_resamples(float(correct.mean()), means, n)


def mean_over_groups(values: np.ndarray, groups: np.ndarray) -> Estimate:
    """Estimate the mean of (N,) values in [0, 1], by a cluster bootstrap.

    `groups` labels each value. Those of one group, such as a picture's captions, are correlated, so
    whole groups are resampled.
    """
    rng, of_value = np.random.default_rng(0), np.unique(groups, return_inverse=True)[1]
    sums, sizes = np.bincount(of_value, values), np.bincount(of_value)
    if np.allclose(values, 1) or not values.any():  # a bootstrap would claim certainty
        return share(np.full(len(sums), values.any()))._replace(n=len(values))
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    means = [sums[d].sum() / sizes[d].sum() for d in draws]
    return _from_resamples(float(values.mean()), means, len(values))


def mean_over_runs(
    values: np.ndarray, groups: np.ndarray, less: np.ndarray | None = None
) -> Estimate:
    """Estimate the mean of (S, N) values from S seeds, minus that of `less` if it is given.

    `less` holds another model's values on the same examples.

    The bootstrap resamples the groups once for both models, and each model's seeds on their own.
    """
    rng, of_value = np.random.default_rng(0), np.unique(groups, return_inverse=True)[1]
    sides = [values] if less is None else [values, -less]
    sums = [np.stack([np.bincount(of_value, run) for run in side]) for side in sides]  # (S, G)
    sizes, means = np.bincount(of_value), []
    for _ in range(RESAMPLES):
        counts = np.bincount(rng.integers(len(sizes), size=len(sizes)), minlength=len(sizes))
        total = sum(rng.choice(side @ counts, len(side)).mean() for side in sums)
        means.append(float(total / (sizes @ counts)))
    return _from_resamples(float(sum(side.mean() for side in sides)), means, len(groups))


def _from_resamples(value: float, means: list[float], n: int) -> Estimate:
    """Take the percentile interval of bootstrap means, widened if need be to include `value`."""
    low, high = np.quantile(means, [0.025, 0.975])
    return Estimate(value, min(float(low), value), max(float(high), value), n)
