"""A workspace's latest results."""

import os
from pathlib import Path

from cutline.core.errors import CutlineError, listing
from cutline.core.folders import read_manifest
from cutline.core.results import Result, read_results
from cutline.report.stage import REPORT

# The metrics that a task's headline prefers. With none of them, it uses the task's first.
_LEADING = ("top1", "image_mrr", "accuracy")


def results(workspace: str | os.PathLike[str] = ".") -> list[Result]:
    """The rows of data/report/results.parquet."""
    folder = Path(workspace, REPORT)
    if not folder.is_dir():
        raise CutlineError(f"{folder}: there is no report yet; run `dvc repro` in the workspace")
    read_manifest(folder, "report")
    return read_results(folder)


def headlines(workspace: str | os.PathLike[str] = ".") -> list[str]:
    """Return summary lines: each adapted model against its base, then each task's best models."""
    tasks: dict[str, list[Result]] = {}
    for result in results(workspace):
        if result.is_headline:
            tasks.setdefault(result.task, []).append(result)
    facts = read_manifest(Path(workspace, REPORT), "report")
    lines = list(facts.get("verdicts", []))
    for task, task_results in tasks.items():
        if task not in facts.get("tasks_in_verdicts", ()):
            metric = next(
                (r.metric for r in task_results if r.metric in _LEADING), task_results[0].metric
            )
            ranked = sorted((r for r in task_results if r.metric == metric), key=lambda r: -r.value)
            lines.append(
                f"{task}, {metric}: {listing((f'{r.model} {r.value:.3f}' for r in ranked), 5)}"
            )
    if synthetic := facts.get("synthetic"):
        lines.append(f"The data of {listing(synthetic)} are synthetic.")
    return lines
