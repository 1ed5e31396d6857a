"""Retrieval on held-out captions, and whether training has helped."""

from dataclasses import dataclass
from pathlib import Path

from cutline.artifacts import pair_scores
from cutline.artifacts.folder import read_manifest
from cutline.artifacts.outcomes import Outcome
from cutline.artifacts.parquet import read_table
from cutline.artifacts.results import Result
from cutline.config.jobs import MatchScores
from cutline.evaluation.vl.summary import AGAINST, difference

METRIC = "image_mrr"
SHOWN = (METRIC, "image_recall@1", "image_recall@10", "text_recall@1", "text_recall@10")


@dataclass(frozen=True)
class MatchSection:
    name: str
    method: str
    baseline: str | None
    results: list[Result]
    verdicts: list[tuple[bool, str]]  # whether training helped, and in words

    @property
    def table(self) -> dict[str, list[Result | None]]:
        found = {(result.model, result.metric): result for result in self.results}
        models = sorted(dict.fromkeys(r.model for r in self.results), key=lambda m: m == "chance")
        return {model: [found.get((model, metric)) for metric in SHOWN] for model in models}


def match_section(name: str, task: MatchScores) -> MatchSection:
    outcomes = {model: Outcome.read(Path(path)) for model, path in task.scores.items()}
    results = [result for outcome in outcomes.values() for result in outcome.results]
    verdicts = []
    for model, outcome in outcomes.items():
        if task.baseline and model not in (task.baseline, "reference"):
            gain = difference([outcome.predictions], [outcomes[task.baseline].predictions], METRIC)
            results.append(Result(model, name, METRIC + AGAINST + task.baseline, *gain))
            verdicts.append((gain.low > 0, _verdict(results[-1], task.baseline)))
    method = next(iter(outcomes.values())).method
    return MatchSection(name, method, task.baseline, list(dict.fromkeys(results)), verdicts)


def _verdict(gain: Result, baseline: str) -> str:
    by = (
        f"{METRIC} differs by {100 * gain.value:+.1f} points "
        f"({100 * gain.low:+.1f} to {100 * gain.high:+.1f})"
    )
    if gain.low > 0:
        return f"Training helped: {gain.model} beats {baseline}. Its {by}."
    if gain.high < 0:
        return (
            f"Training did not help: {gain.model} is worse than {baseline}. Its {by}. Use "
            f"{baseline}."
        )
    return f"Training did not clearly help: {gain.model} is level with {baseline}. Its {by}."


def filter_section(name: str, path: Path) -> dict[str, object]:
    worst = read_table(path / pair_scores.WORST_FILE, pair_scores.WORST).to_pylist()
    return read_manifest(path, pair_scores.FILTERED) | {"name": name, "worst": worst}
