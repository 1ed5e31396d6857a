"""The stages that pretrain vision-language models, and those that judge them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cutline.artifacts.outcomes import TEXT_ONLY
from cutline.config import vl_jobs
from cutline.config.params import Params
from cutline.config.vl import CLASS_TASKS, VlEntry, VlSettings
from cutline.config.vl_tasks import DceTask, FinetuneTask, RetrievalTask, VlTask
from cutline.errors import CutlineError
from cutline.workspace.data_graph import captions_path, dependencies, set_path
from cutline.workspace.dynamics_graph import pairs_path
from cutline.workspace.node import Stage, stage
from cutline.workspace.region_graph import RegionNeeds

_BASELINES = (TEXT_ONLY, "chance", "majority")


def vl_path(run: str) -> str:
    return f"data/vl/{run}"


def scores_path(run: str, task: str) -> str:
    return f"data/scores/{task}/{run}"


def vl_stages(params: Params) -> list[Stage]:
    needs = RegionNeeds(params)
    stages = [each for name in params.vl for each in _pretrain(name, params, needs)]
    for name, task in params.vl_tasks.items():
        stages += _judge(name, task, params, needs)
    return [*needs.stages(), *stages]


def judged(name: str, params: Params) -> dict[str, VlEntry]:
    """The models of a task."""
    task = params.vl_tasks[name]
    models = {n: e for n, e in params.vl.items() if task.models is None or n in task.models}
    if not isinstance(task, RetrievalTask):
        return models
    unable = [model for model, entry in models.items() if "itm" not in entry.tasks]
    if unable and (task.models or len(unable) == len(models)):
        why = "VL-BERT has none" if models[unable[0]].family == "vlbert" else "its weight is 0"
        raise CutlineError(
            f"params.yaml: tasks.{name}.models: {unable[0]} cannot retrieve, as that needs "
            f"image-text matching (ITM) in pretraining, and {why}; name a UNITER model with it"
        )
    return {model: entry for model, entry in models.items() if model not in unable}


def task_set(task: VlTask, params: Params) -> tuple[str, str]:
    """The section and the name of its pictures."""
    if isinstance(task, DceTask):
        return "corpora", params.pairs[task.pairs].corpus
    return task.data[1:]


def require_classes(name: str, entry: VlEntry, why: str) -> None:
    if needy := [task for task in entry.tasks if task in CLASS_TASKS]:
        raise CutlineError(
            f"params.yaml: vl.{name}.objectives: {needy[0]} needs a class for each region, and "
            f"regions.{entry.regions} has none, as {why}; set objectives: {{{needy[0]}: 0}}"
        )


def _pretrain(name: str, params: Params, needs: RegionNeeds) -> Iterator[Stage]:
    entry, key = params.vl[name], f"params.yaml: vl.{name}"
    extractor = needs.extractor(entry.regions)
    if name in _BASELINES or name.endswith("_shuffled"):
        raise CutlineError(f"{key}: that name is a baseline's; rename it")
    if params.regions[entry.regions].classes == "none":
        require_classes(name, entry, "its classes are none")
    if entry.pixels and not extractor:
        raise CutlineError(f"{key}.pixels: needs a backbone, and imported regions have none")
    paired = {params.pairs[pairs].corpus: pairs_path(pairs) for pairs in entry.dce}
    if len(paired) < len(entry.dce):
        raise CutlineError(f"{key}.dce: names two sets of pairs for one corpus; keep one")
    if others := set(paired) - set(entry.used_corpora):
        raise CutlineError(f"{key}.dce: has pairs of {min(others)}; add that to its corpora")
    corpora = {c: _captions(needs, entry, c, paired.get(c)) for c in entry.used_corpora}
    for run, seed in entry.runs(name).items():
        job = vl_jobs.PretrainVlJob(
            settings=VlSettings.part_of(entry),
            seed=seed,
            corpora=corpora,
            text=set_path("texts", entry.text) if entry.text else None,
            extractor=extractor,
            curves=f"data/vl_curves/{run}",
            out=vl_path(run),
        )
        inputs = [path for corpus in corpora.values() for _, path in corpus]
        yield stage("pretrain_vl", [run], job, [*inputs, job.text, extractor, *_bert(entry)])


def _captions(
    needs: RegionNeeds, entry: VlEntry, corpus: str, pairs: str | None = None
) -> vl_jobs.CaptionSet:
    data = needs.of(entry.regions, corpus)
    return vl_jobs.CaptionSet(**dict(data), captions=captions_path(corpus), pairs=pairs)


def _bert(entry: VlEntry) -> list[str]:
    return dependencies([Path(entry.bert_folder)]) if entry.bert_folder else []


def _judge(name: str, task: VlTask, params: Params, needs: RegionNeeds) -> Iterator[Stage]:
    pictures = task_set(task, params)[1]
    settings: Any = task.model_copy(update={"models": None})  # another model reruns no stage
    for number, (model, entry) in enumerate(judged(name, params).items()):
        for index, (run, seed) in enumerate(entry.runs(model).items()):
            common: dict[str, Any] = {
                "settings": settings,
                "model": vl_path(run),
                "task_name": name,
            }
            own: dict[str, Any] = common | {"model_name": run, "out": scores_path(run, name)}
            if isinstance(task, FinetuneTask):
                sets = [needs.of(entry.regions, s) for s in (pictures, *getattr(task, "extra", ()))]
                finetuned = f"data/finetuned/{name}/{run}"
                job = vl_jobs.FinetuneJob(**own, seed=seed, data=sets, finetuned=finetuned)
                inputs = [job.model, *(path for data in sets for _, path in data)]
                yield stage("finetune", [run, name], job, inputs)
                if number == index == 0:
                    blind: dict[str, Any] = common | {
                        "model_name": TEXT_ONLY,
                        "out": scores_path(TEXT_ONLY, name),
                    }
                    job = vl_jobs.FinetuneJob(**blind, seed=seed, data=sets, finetuned=None)
                    yield stage("finetune", [TEXT_ONLY, name], job, inputs)
                continue
            pairs = pairs_path(task.pairs) if isinstance(task, DceTask) else None
            data = _captions(needs, entry, pictures, pairs)
            inputs = [vl_path(run), *(path for _, path in data)]
            if pairs:
                cosines = vl_jobs.CosinesJob(**own, data=data, examples=params.report.examples)
                yield stage("cosines", [run, name], cosines, [*inputs, *_bert(entry)])
            else:
                yield stage("retrieve", [run, name], vl_jobs.RetrieveJob(**own, data=data), inputs)
