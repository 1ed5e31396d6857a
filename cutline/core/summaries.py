"""Summarise per-example scores as results, and compare the scores of two models."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from cutline.core.intervals import Estimate, mean_over_groups, mean_over_runs
from cutline.core.outcomes import SHUFFLED, metrics_of, values_of
from cutline.core.results import Result

AGAINST = "/vs_"  # joins a metric to the model that it is set against


def results_of(
    runs: Sequence[pa.Table], model: str, task: str, shares: bool = True
) -> Iterator[Result]:
    """Yield each metric's mean over `runs`, the predictions of one model's seeds.

    Several runs also give `METRIC/spread`, the standard deviation between seeds. `shares` says that
    the metrics are proportions, so that even a single run's perfect score gets an interval.
    """
    for column in metrics_of(runs[0]):
        values, groups = _stacked(runs, column)
        name = f"{model}_shuffled" if column.startswith(SHUFFLED) else model
        metric = column.removeprefix(SHUFFLED)
        if len(runs) == 1 and shares:
            yield Result(name, task, metric, *mean_over_groups(values[0], groups))
        else:
            yield Result(name, task, metric, *mean_over_runs(values, groups))
        if len(runs) > 1:
            spread = float(values.mean(1).std(ddof=1))
            yield Result(name, task, f"{metric}/spread", spread, spread, spread, len(runs))


def difference(runs: Sequence[pa.Table], other: Sequence[pa.Table], metric: str) -> Estimate:
    """Estimate the difference between two models by a paired bootstrap over the groups."""
    if not all(run["id"].equals(runs[0]["id"]) for run in (*runs, *other)):
        raise ValueError("the predictions are of different examples")
    values, groups = _stacked(runs, metric)
    return mean_over_runs(values, groups, less=_stacked(other, metric)[0])


def against_shuffled(runs: Sequence[pa.Table], metric: str) -> Estimate:
    """Estimate how much higher a metric is with the true pictures than with shuffled ones."""
    values, groups = _stacked(runs, metric)
    return mean_over_runs(values - _stacked(runs, SHUFFLED + metric)[0], groups)


def _stacked(runs: Sequence[pa.Table], metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a metric's (runs, examples) values, and each example's group."""
    values, groups = zip(*(values_of(run, metric) for run in runs), strict=True)
    return np.stack(values), groups[0]
