"""The stages that adapt a base to a corpus, and score the two side by side."""

from collections.abc import Iterator
from pathlib import Path

from cutline.adapt.settings import AdaptJob, CompareJob, base_name
from cutline.config.params import Params
from cutline.errors import CutlineError
from cutline.workspace.data_graph import backbone_path, captions_path, corpus_path, dependencies
from cutline.workspace.node import Stage, stage


def comparison_path(name: str) -> str:
    return f"data/comparisons/{name}"


def cache_path(name: str) -> str:
    """No stage's output: it only saves time, and is too large to share."""
    return f".state/encoded/{name}.sqlite"


def adapt_stages(params: Params) -> Iterator[Stage]:
    names = {name.lower() for name in (*params.backbones, *map(base_name, params.adapted))}
    for name, entry in params.adapted.items():
        if name.lower() in names or base_name(name) in params.backbones:
            raise CutlineError(
                f"params.yaml: adapted.{name}: another model is named {name} or "
                f"{base_name(name)}; rename one"
            )
        data = {"corpus": corpus_path(entry.corpus), "captions": captions_path(entry.corpus)}
        base = dependencies([Path(entry.base_folder)]) if entry.base_folder else []
        job = AdaptJob(settings=entry, cache=cache_path(name), out=backbone_path(name), **data)
        yield stage("adapt", [name], job, [*data.values(), *base])
        compare = CompareJob(
            model_name=name,
            task_name=f"test_{entry.corpus}",
            model=job.out,
            cache=job.cache,
            out=comparison_path(name),
            **data,
        )
        yield stage("compare", [name], compare, [*data.values(), job.out])
