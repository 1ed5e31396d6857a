"""The report's sections on probes, and on retrieval of held-out captions."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cutline.core.feature import Contents
from cutline.core.outcomes import Outcome
from cutline.core.parquet import Row, grouped
from cutline.core.results import Result, Scores
from cutline.core.summaries import AGAINST, difference
from cutline.corpus.artifact import LabelledSet
from cutline.evaluation import plots
from cutline.evaluation.features import UMAP
from cutline.evaluation.jobs import MatchScores
from cutline.evaluation.retrieval import RECIPROCAL_RANK
from cutline.evaluation.stages import EvaluationSection

log = logging.getLogger(__name__)

MAX_DRAWN_CLASSES = 200
SHOWN = (RECIPROCAL_RANK, "image_recall@1", "image_recall@10", "text_recall@1", "text_recall@10")


def evaluation_contents(section: EvaluationSection) -> Contents:
    """Collect the results of all probe and match tasks for the template."""
    points = grouped(UMAP.read(section.umap) if section.umap else [], "labelled")
    tasks, results = [], list[Result]()
    for name, task in section.probes.items():
        scores = {model: Scores.read(path) for model, path in task.scores.items()}
        labelled, task_points = LabelledSet.read(task.labelled), points.get(task.labelled.name, [])
        tasks.append(task_section(name, labelled, scores, section.baselines, task_points))
        results += [result for each in scores.values() for result in each.results]
    matches = [match_section(name, task) for name, task in section.matches.items()]
    for match in matches:
        results += match.results
        for _, words in match.verdicts:
            log.info("%s", words)
    shown = {"baselines": section.baselines, "match_metrics": SHOWN}
    return Contents({"tasks": tasks, "matches": matches} | shown, results)


@dataclass(frozen=True)
class TaskSection:
    """The scores and plots of one probe task."""

    name: str
    method: str
    classes: Mapping[str, str]
    results: dict[str, dict[str, Result]]  # by model, then by metric
    metrics: list[str]  # the headline ones
    majority: float  # the accuracy of always naming the commonest scored class
    against_steps: bytes | None
    confusion: bytes | None
    feature_maps: bytes | None


def task_section(
    name: str,
    labelled: LabelledSet,
    scores: Mapping[str, Scores],
    baselines: Sequence[str],
    points: Sequence[Row],
) -> TaskSection:
    results = {model: {r.metric: r for r in each.results} for model, each in scores.items()}
    curves = {
        model: {int(m[5:]): r for m, r in by_metric.items() if m.startswith("top1@")}
        for model, by_metric in results.items()
    }
    curves = {model: curve for model, curve in curves.items() if curve}
    levels = {model: results[model]["top1"].value for model in baselines if model in results}
    first = next(iter(scores.values()))
    truth = Counter(row["label"] for row in first.predictions)
    predictions = {model: each.predictions for model, each in scores.items()}
    maps = {model: rows for model, rows in grouped(points, "model").items() if model in scores}
    drawable = len(labelled.classes) <= MAX_DRAWN_CLASSES
    return TaskSection(
        name=name,
        method=first.method,
        classes=labelled.classes,
        results=results,
        metrics=list(
            {
                r.metric: 0
                for model_scores in scores.values()
                for r in model_scores.results
                if r.is_headline
            }
        ),
        majority=max(truth.values()) / truth.total(),
        against_steps=plots.accuracy_against_steps(curves, levels) if curves else None,
        confusion=plots.confusion_matrices(predictions, labelled.classes) if drawable else None,
        feature_maps=plots.feature_maps(maps, labelled.classes) if maps else None,
    )


@dataclass(frozen=True)
class MatchSection:
    """The scores of one match task, and whether each model beat the baseline."""

    name: str
    method: str
    baseline: str | None
    results: list[Result]
    verdicts: list[tuple[bool, str]]  # whether training helped, and in words

    @property
    def table(self) -> dict[str, list[Result | None]]:
        by_key = {(result.model, result.metric): result for result in self.results}
        models = sorted(dict.fromkeys(r.model for r in self.results), key=lambda m: m == "chance")
        return {model: [by_key.get((model, metric)) for metric in SHOWN] for model in models}


def match_section(name: str, task: MatchScores) -> MatchSection:
    outcomes = {model: Outcome.read(Path(path)) for model, path in task.scores.items()}
    results = [result for outcome in outcomes.values() for result in outcome.results]
    verdicts = []
    for model, outcome in outcomes.items():
        if task.baseline and model not in (task.baseline, "reference"):
            gain = difference(
                [outcome.predictions], [outcomes[task.baseline].predictions], RECIPROCAL_RANK
            )
            results.append(Result(model, name, RECIPROCAL_RANK + AGAINST + task.baseline, *gain))
            verdicts.append((gain.low > 0, _verdict(results[-1], task.baseline)))
    method = next(iter(outcomes.values())).method
    return MatchSection(name, method, task.baseline, list(dict.fromkeys(results)), verdicts)


def _verdict(gain: Result, baseline: str) -> str:
    by = (
        f"mean reciprocal rank ({RECIPROCAL_RANK}) differs by {100 * gain.value:+.1f} points "
        f"(95% interval: {100 * gain.low:+.1f} to {100 * gain.high:+.1f})"
    )
    if gain.low > 0:
        return f"Training helped: {gain.model} beats {baseline}. Its {by}."
    if gain.high < 0:
        return (
            f"Training did not help: {gain.model} is worse than {baseline}. Its {by}. Use "
            f"{baseline}."
        )
    return f"Training did not clearly help: {gain.model} is level with {baseline}. Its {by}."
