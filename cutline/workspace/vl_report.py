"""What the report is told of the vision-language models."""

from cutline.artifacts.outcomes import TEXT_ONLY
from cutline.artifacts.task_sets import QUESTIONS_KIND, SEQUENCES_KIND
from cutline.config import jobs
from cutline.config.params import Params
from cutline.config.vl import VlEntry
from cutline.config.vl_tasks import FinetuneTask
from cutline.workspace.data_graph import set_path
from cutline.workspace.dynamics_graph import encoder_of
from cutline.workspace.vl_graph import judged, scores_path, task_set, vl_path


def vl_report(params: Params) -> tuple[jobs.VlReport, list[str]]:
    """With the paths that it reads."""
    models = {
        name: jobs.VlModel(
            runs={run: vl_path(run) for run in entry.runs(name)},
            ablation=next((n for n, e in params.vl.items() if e.is_ablation_of(entry)), None),
            about=_about(entry, params),
        )
        for name, entry in params.vl.items()
    }
    tasks = {}
    for name, task in params.vl_tasks.items():
        scores = {
            m: [scores_path(run, name) for run in models[m].runs] for m in judged(name, params)
        }
        if scores:
            if isinstance(task, FinetuneTask):
                scores[TEXT_ONLY] = [scores_path(TEXT_ONLY, name)]
            pictures, kind = set_path(*task_set(task, params)), params.tasks[name].kind
            tasks[name] = jobs.VlScores(kind=kind, pictures=pictures, scores=scores)
    sets = {
        kind: {name: set_path(section, name) for name in getattr(params, section)}
        for kind, section in ((QUESTIONS_KIND, "questions"), (SEQUENCES_KIND, "sequences"))
    }
    paths = [path for model in models.values() for path in model.runs.values()]
    paths += [path for task in tasks.values() for runs in task.scores.values() for path in runs]
    paths += [path for own in sets.values() for path in own.values()]
    report = jobs.VlReport(models=models, tasks=tasks, sets=sets, examples=params.report.examples)
    return report, paths


def _about(entry: VlEntry, params: Params) -> dict[str, str]:
    regions = params.regions[entry.regions]
    boxes = {
        "grid": f"none: a {regions.grid} × {regions.grid} grid",
        "detector": str(regions.detector),
        "boxes": "none: given boxes",
        "imported": "imported features",
    }[regions.kind]
    if regions.kind != "imported":
        boxes += f", with features from {regions.backbone or 'an ImageNet ResNet-50'}"
    encoders = [encoder_of(name, params.pairs[name], params) for name in entry.dce]
    return {
        "data": ", ".join([*entry.used_corpora, *filter(None, [entry.text])]),
        "detector": boxes,
        "encoder": ", ".join(dict.fromkeys(params.encoders[name].name for name in encoders)),
    }
