"""A task's results over its models and seeds, and their differences from what they must beat."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from cutline.core.outcomes import SHUFFLED, Outcome, metrics_of
from cutline.core.results import Result
from cutline.core.summaries import AGAINST, against_shuffled, difference, results_of
from cutline.vl.jobs import VlModel, VlScores


@dataclass(frozen=True)
class Difference:
    """The paired difference in one metric between a model and a baseline or ablation."""

    metric: str
    other: str  # a model, or "shuffled"
    result: Result

    @property
    def verdict(self) -> str:
        if self.result.low <= 0 <= self.result.high:
            return "no clear difference"
        return "better" if (self.result.low > 0) != (self.metric == "edit_distance") else "worse"


@dataclass(frozen=True)
class TaskComparison:
    """All results of one task, with the differences between its models."""

    name: str
    task: VlScores
    method: str
    runs: dict[str, list[pa.Table]]  # each model's predictions, one table a seed
    results: list[Result]  # every row, the differences included
    differences: list[Difference]


def compare(name: str, task: VlScores, models: Mapping[str, VlModel]) -> TaskComparison:
    """Pool a task's results over seeds, and compare each model with its baselines and ablation."""
    outcomes = {m: [Outcome.read(Path(path)) for path in paths] for m, paths in task.scores.items()}
    runs = {model: [each.predictions for each in by_seed] for model, by_seed in outcomes.items()}
    results: list[Result] = []
    for model, seed_outcomes in outcomes.items():
        results += results_of(runs[model], model, name) if len(seed_outcomes) > 1 else ()
        results += [result for each in seed_outcomes for result in each.results]
    differences = []
    for model in runs if task.kind != "dce" else ():  # there, each model has its own scale
        columns = metrics_of(runs[model][0]) if model in models else []
        for metric in (column for column in columns if "/" not in column):
            others = [o for o in runs if o in models[model].rivals or o not in models]
            estimates = {o: difference(runs[model], runs[o], metric) for o in others}
            if SHUFFLED + metric in columns:
                estimates["shuffled"] = against_shuffled(runs[model], metric)
            differences += [
                Difference(metric, other, Result(model, name, metric + AGAINST + other, *estimate))
                for other, estimate in estimates.items()
            ]
    results += [each.result for each in differences]
    method = next(iter(outcomes.values()))[0].method
    # Every run stores the same rows for chance or majority.
    return TaskComparison(name, task, method, runs, list(dict.fromkeys(results)), differences)
