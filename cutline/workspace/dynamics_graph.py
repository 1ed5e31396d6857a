"""The stages from events to a metric, and from captions to their pairs."""

from collections.abc import Iterator
from pathlib import Path

from cutline.config import jobs
from cutline.config.dynamics import DEFAULT_ENCODER, CausalitySettings, MiningSettings, PairsEntry
from cutline.config.params import Params
from cutline.errors import CutlineError
from cutline.workspace.data_graph import captions_path, corpus_path, dependencies
from cutline.workspace.node import Stage, stage
from cutline.workspace.paths import is_generated


def events_path(name: str) -> str:
    return f"data/events/{name}"


def metric_path(name: str) -> str:
    return f"data/metrics/{name}"


def pairs_path(name: str) -> str:
    return f"data/pairs/{name}"


def neighbours_path(name: str) -> str:
    return f"data/neighbours/{name}"


def dynamics_stages(params: Params) -> Iterator[Stage]:
    for name, events in params.events.items():
        synthetic = any(map(is_generated, events.source))
        job = jobs.EventsJob(settings=events, synthetic=synthetic, out=events_path(name))
        yield stage("events", [name], job, dependencies(list(map(Path, events.source))))
    for name, encoder in dict.fromkeys((m.events, m.encoder) for m in params.metrics.values()):
        yield _embed("embed_events", "events", name, events_path(name), encoder, params)
    for name, metric in params.metrics.items():
        encoders = {
            each.encoder for each in params.metrics.values() if each.events == metric.events
        }
        baseline = "identity" if len(encoders) == 1 else f"identity_{metric.encoder}"
        if baseline in params.metrics:
            raise CutlineError(f"params.yaml: metrics.{baseline}: that name is W = I's; rename it")
        learn = jobs.CausalityJob(
            settings=CausalitySettings.part_of(metric),
            model_name=name,
            baseline_name=baseline,
            task_name=metric.events,
            events=events_path(metric.events),
            embeddings=vectors_path("events", metric.events, metric.encoder),
            out=metric_path(name),
        )
        yield stage("causality", [name], learn, [learn.events, learn.embeddings])
    used = {
        name: (entry.corpus, encoder_of(name, entry, params))
        for name, entry in params.pairs.items()
    }
    for corpus, encoder in dict.fromkeys(used.values()):
        yield embed_stage(corpus, encoder, params)
    for name, entry in params.pairs.items():
        learned = (
            metric_path(entry.metric) if entry.metric and entry.similarity != "caption" else None
        )
        vectors = vectors_path("corpora", *used[name])
        mine = jobs.MineJob(
            settings=MiningSettings.part_of(entry),
            embeddings=vectors,
            metric=learned,
            out=pairs_path(name),
        )
        yield stage("mine", [name], mine, [vectors, learned])
        if learned and entry.similarity == "dcs":
            compare = jobs.NeighboursJob(
                corpus=corpus_path(entry.corpus),
                captions=captions_path(entry.corpus),
                embeddings=vectors,
                metric=learned,
                examples=params.report.examples,
                out=neighbours_path(name),
            )
            yield stage(
                "neighbours", [name], compare, [compare.corpus, compare.captions, vectors, learned]
            )


def vectors_path(section: str, name: str, encoder: str) -> str:
    return f"data/embeddings/{section}/{name}/{encoder}"


def embed_stage(corpus: str, encoder: str, params: Params) -> Stage:
    return _embed("embed", "corpora", corpus, captions_path(corpus), encoder, params)


def _embed(module: str, section: str, name: str, texts: str, encoder: str, params: Params) -> Stage:
    settings = params.encoders[encoder]
    job = jobs.EmbedJob(settings=settings, texts=texts, out=vectors_path(section, name, encoder))
    return stage(
        module,
        [name, encoder],
        job,
        [
            texts,
            *dependencies([Path(path) for path in (settings.folder, *settings.vectors) if path]),
        ],
    )


def encoder_of(name: str, entry: PairsEntry, params: Params) -> str:
    learned_on = params.metrics[entry.metric].encoder if entry.metric else DEFAULT_ENCODER
    chosen = entry.encoder or learned_on
    models = [
        params.encoders[each].name for each in (chosen, learned_on) if each in params.encoders
    ]
    if entry.metric and entry.similarity != "caption" and len(set(models)) > 1:
        raise CutlineError(
            f"params.yaml: pairs.{name}.encoder: is {models[0]}, but metrics.{entry.metric} is "
            f"learned on {models[1]}; leave encoder out"
        )
    return chosen
