"""The report's section on vision-language models, laid out as Ma et al.'s tables are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cutline.core.folders import read_json, read_manifest
from cutline.core.history import read_history
from cutline.core.model_card import VL_KIND
from cutline.core.results import Result
from cutline.vl.report import published
from cutline.vl.report.comparisons import TaskComparison
from cutline.vl.report.examples import task_examples
from cutline.vl.report.plots import cosine_shares, task_losses
from cutline.vl.stages import VlSection

# The rows of a table of cosines: the ending of each one's metrics, and what it is.
COSINE_ROWS = {
    "": "validation",
    "/train": "train",
    "/masked_text": "validation, text masked",
    "/untrained": "validation, before pretraining",
    "/untrained_masked_text": "validation, before pretraining, text masked",
}


def vl_section(report: VlSection, tasks: Sequence[TaskComparison]) -> dict[str, Any]:
    """Collect the models, losses, tasks and published figures for the template."""
    firsts = {name: Path(next(iter(model.runs.values()))) for name, model in report.models.items()}
    nets = {name: read_json(path / "config.json")["net"] for name, path in firsts.items()}
    settings = [
        model.about | {"size": "{layers} layers of width {width:,}".format(**nets[name])}
        for name, model in report.models.items()
    ]
    return {
        "models": report.models,
        "summaries": {
            name: read_manifest(path, VL_KIND)["summary"] for name, path in firsts.items()
        },
        "losses": task_losses({name: read_history(path) for name, path in firsts.items()}),
        "tasks": [_task(each, report) for each in tasks],
        "ablations": [
            each
            for task in tasks
            for each in task.differences
            if each.other in report.models[each.result.model].rivals
        ],
        "tabled": {"dce", *(kind for table in published.TABLES for kind in table.kinds)},
        "published": published.TABLES,
        "setting": {
            key: (in_paper, list(dict.fromkeys(filter(None, (ours[key] for ours in settings)))))
            for key, in_paper in published.SETTING.items()
        },
        "cosine_rows": COSINE_ROWS,
    }


def _task(compared: TaskComparison, report: VlSection) -> dict[str, Any]:
    results: dict[str, dict[str, Result]] = {}
    for result in compared.results:
        results.setdefault(result.model, {})[result.metric] = result
    model_names = [model for model in compared.runs if model in report.models]
    seeds = {run for model in model_names for run in report.models[model].runs} - set(model_names)
    # With nothing scored, there is only each run's own accuracy on what was set aside.
    hidden = seeds if any(map(len, compared.runs[model_names[0]])) else set()
    shown = {m: r for m, r in results.items() if m.removesuffix("_shuffled") not in hidden}
    metrics = dict.fromkeys(metric for by_metric in shown.values() for metric in by_metric)
    with_dce = {
        model: compared.runs[model][0]
        for model in model_names
        if "paired_cosine/untrained" in shown.get(model, {})
    }
    return {
        "name": compared.name,
        "kind": compared.task.kind,
        "method": compared.method,
        "trained": {*model_names, *seeds},
        "results": dict(
            sorted(
                shown.items(),
                key=lambda row: (
                    row[0] not in {*model_names, *seeds},
                    not row[0].endswith("_shuffled"),
                ),
            )
        ),
        "metrics": sorted(
            (m for m in metrics if "/vs_" not in m and not m.endswith("/spread")),
            key=lambda metric: (metric == "val_accuracy", metric.partition("/")[2]),
        ),
        "differences": [d for d in compared.differences if d.other not in report.models],
        "plot": cosine_shares(with_dce) if with_dce else None,
        "examples": task_examples(compared, report.examples),
    }
