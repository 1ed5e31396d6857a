"""The stages that params imply, with their exact edges."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cutline.adapt.settings import base_name
from cutline.config import jobs
from cutline.config.params import Params
from cutline.config.tasks import ProbeSettings
from cutline.errors import CutlineError
from cutline.workspace.adapt_graph import adapt_stages, comparison_path
from cutline.workspace.backbone_graph import backbone_stages, match_stages, matched_models
from cutline.workspace.data_graph import (
    backbone_path,
    captions_path,
    cleaned_path,
    corpus_path,
    data_stages,
    labelled_path,
    site_path,
    unleaked_path,
    used_corpora,
)
from cutline.workspace.dynamics_graph import (
    dynamics_stages,
    events_path,
    metric_path,
    neighbours_path,
    pairs_path,
)
from cutline.workspace.node import Stage, stage
from cutline.workspace.vl_graph import scores_path, vl_stages
from cutline.workspace.vl_report import vl_report

REPORT = "data/report"
UMAP = "data/umap"
EXAMPLES = "data/examples"


def build_graph(params: Params, inputs: Mapping[str, Sequence[Path]]) -> list[Stage]:
    """`inputs` holds the files that each data entry reads, under keys such as corpora.NAME."""
    stages = [
        *data_stages(params, inputs),
        *adapt_stages(params),
        *backbone_stages(params),
        *_probes(params),
        *match_stages(params),
        *dynamics_stages(params),
        *vl_stages(params),
        *_report(params),
    ]
    # Several models may ask for the same embeddings.
    stages = list({(each.name, each.job.model_dump_json()): each for each in stages}.values())
    seen: set[str] = set()
    for each in stages:
        if each.name.lower() in seen:  # on macOS and Windows they would share their files
            raise CutlineError(f"params.yaml: two stages would be named {each.name}; rename one")
        seen.add(each.name.lower())
    return stages


def _features(model: str, labelled: str) -> str:
    return f"data/features/{labelled}/{model}"


def _judged(params: Params) -> Iterator[tuple[str, str]]:
    """(task, model) for each probe. An adapted model brings its base."""
    for name, task in params.probes.items():
        for model in params.adapted:
            if task.protocol == "sgd" and model in (task.models or ()):
                raise CutlineError(f"params.yaml: tasks.{name}: the protocol sgd takes no {model}")
            if task.protocol != "sgd" and (task.models is None or model in task.models):
                yield from ((name, model), (name, base_name(model)))
        for model in params.backbones:
            if task.models is None or model in task.models:
                yield name, model


def _probes(params: Params) -> Iterator[Stage]:
    snapshots: dict[tuple[str, str], bool] = {}  # tasks on one set share its features
    for name, model in _judged(params):
        task, entry = params.probes[name], params.backbones.get(model)
        wanted = task.snapshots and bool(entry and entry.corpus and entry.train.snapshots)
        snapshots[model, task.labelled] = wanted or snapshots.get((model, task.labelled), False)
    bases = {base_name(name): name for name in params.adapted}
    for (model, labelled), wanted in snapshots.items():
        features = jobs.FeaturesJob(
            model=backbone_path(bases.get(model, model)),
            of_base=model in bases,
            labelled=labelled_path(labelled),
            center_crop=params.labelled[labelled].center_crop,
            snapshots=wanted,
            out=_features(model, labelled),
        )
        yield stage("features", [model, labelled], features, [features.model, features.labelled])
    for name, model in _judged(params):
        task = params.probes[name]
        job = jobs.ProbeJob(
            settings=ProbeSettings.part_of(task),
            model_name=model,
            task_name=name,
            labelled=labelled_path(task.labelled),
            features=_features(model, task.labelled),
            out=scores_path(model, name),
        )
        module, inputs = "probe", [job.labelled, job.features]
        if task.protocol == "sgd":
            job = jobs.SgdProbeJob(**dict(job), model=backbone_path(model))
            module, inputs = "probe_sgd", [*inputs, job.model]
        yield Stage(f"probe-{model}-{name}", module, job, inputs)


def _report(params: Params) -> Iterator[Stage]:
    settings = params.report
    corpora = {name: corpus_path(name) for name in params.corpora}
    labelled = {name: labelled_path(name) for name in params.labelled}
    models = {name: backbone_path(name) for name in params.backbones}
    features: dict[str, dict[str, str]] = {}
    scores: dict[str, dict[str, str]] = {}
    for name, model in _judged(params):
        data = params.probes[name].labelled
        features.setdefault(data, {})[model] = _features(model, data)
        scores.setdefault(name, {})[model] = scores_path(model, name)

    # One stage for all maps, because each process pays for compiling UMAP.
    umap = UMAP if features and settings.umap_points else None
    if umap:
        sets = {name: labelled[name] for name in features}
        job = jobs.UmapJob(features=features, labelled=sets, points=settings.umap_points, out=umap)
        yield stage("umap", [], job, [*sets.values(), *_leaves(features)])

    captioners = {
        name: models[name]
        for name, entry in params.backbones.items()
        if entry.corpus and "bicaption" in entry.losses
    }
    examples = EXAMPLES if captioners and settings.examples else None
    data_paths = [*corpora.values(), *labelled.values()]
    if examples:
        examples_job = jobs.ExamplesJob(
            models=captioners,
            corpora=corpora,
            labelled=labelled,
            count=settings.examples,
            beams=settings.beams,
            out=examples,
        )
        yield stage("examples", [], examples_job, [*data_paths, *captioners.values()])

    used = used_corpora(params)
    matched = {
        name: {model: scores_path(model, name) for model in matched_models(name, params)}
        for name in params.matches
    }
    vl, vl_inputs = vl_report(params)
    report = jobs.ReportJob(
        title=settings.title,
        notes=settings.notes,
        published=settings.published,
        sites={name: site_path(name) for name in params.sites},
        cleaned={name: cleaned_path(name) for name, e in params.corpora.items() if e.clean},
        captions={name: unleaked_path(name, params.corpora[name]) for name in used},
        filters={name: captions_path(name) for name in used if params.corpora[name].filter},
        matches={
            name: jobs.MatchScores(baseline=params.matches[name].baseline, scores=by_model)
            for name, by_model in matched.items()
        },
        comparisons={name: comparison_path(name) for name in params.adapted},
        corpora=corpora,
        labelled=labelled,
        models=models,
        tasks={
            name: jobs.TaskScores(labelled=params.probes[name].labelled, scores=by_model)
            for name, by_model in scores.items()
        },
        events={name: events_path(name) for name in params.events},
        metrics={name: metric_path(name) for name in params.metrics},
        pairs={name: pairs_path(name) for name in params.pairs},
        neighbours={
            name: neighbours_path(name) for name, e in params.pairs.items() if e.similarity == "dcs"
        },
        umap=umap,
        examples=examples,
        vl=vl,
        out=REPORT,
    )
    inputs = [*data_paths, *models.values(), *_leaves(scores), *filter(None, (umap, examples))]
    for part in ("sites", "cleaned", "captions", "events", "metrics", "pairs", "neighbours"):
        inputs += getattr(report, part).values()
    inputs += report.comparisons.values()
    yield stage(
        "report", [], report, [*inputs, *report.filters.values(), *_leaves(matched), *vl_inputs]
    )


def _leaves(paths: Mapping[str, Mapping[str, str]]) -> list[str]:
    return [path for inner in paths.values() for path in inner.values()]
