"""The stages that lead from sources to the captions that models train on."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cutline.config import jobs, vl_jobs
from cutline.config.alignment import ScorerSettings
from cutline.config.clean import LookupSettings, WordingSettings
from cutline.config.corpus import CorpusEntry
from cutline.config.data import CorpusSettings, LabelledSettings, StoreSettings
from cutline.config.dynamics import EncoderSettings
from cutline.config.params import Params
from cutline.config.site import SiteSettings
from cutline.config.vl_tasks import DceTask, RetrievalTask
from cutline.errors import CutlineError
from cutline.workspace.node import Stage, stage
from cutline.workspace.paths import DEMO, is_generated


def site_path(name: str) -> str:
    return f"data/sites/{name}"


def corpus_path(name: str) -> str:
    return set_path("corpora", name)


def cleaned_path(name: str) -> str:
    return f"data/cleaned/{name}"


def captions_path(name: str) -> str:
    return f"data/captions/{name}"


def unleaked_path(name: str, entry: CorpusEntry) -> str:
    return f"data/unfiltered/{name}" if entry.filter else captions_path(name)


def labelled_path(name: str) -> str:
    return set_path("labelled", name)


def backbone_path(name: str) -> str:
    return f"data/backbones/{name}"


def set_path(section: str, name: str) -> str:
    return f"data/{section}/{name}"


def used_corpora(params: Params) -> list[str]:
    used = {entry.corpus for entry in params.backbones.values()}
    used |= {entry.corpus for entry in params.adapted.values()}
    used |= {entry.corpus for entry in params.pairs.values()}
    used |= {task.corpus for task in params.matches.values()}
    used |= {name for entry in params.vl.values() for name in entry.used_corpora}
    used |= {task.corpus for task in params.tasks.values() if isinstance(task, RetrievalTask)}
    return [name for name in params.corpora if name in used]


def _scored_sets(params: Params) -> dict[str, str]:
    """The path of each set that a task scores, by its key."""
    sets = [("labelled", task.labelled) for task in params.probes.values()]
    sets += [("corpora", task.corpus) for task in params.matches.values()]
    sets += [task.data[1:] for task in params.vl_tasks.values() if not isinstance(task, DceTask)]
    return {f"{section}.{name}": set_path(section, name) for section, name in sets}


def data_stages(params: Params, inputs: Mapping[str, Sequence[Path]]) -> Iterator[Stage]:
    if params.demo:
        yield stage("demo", [], jobs.DemoJob(settings=params.demo, out=DEMO.as_posix()), [])
    for name, site in params.sites.items():
        job = jobs.ScrapeJob(settings=site, synthetic=_is_synthetic(site), out=site_path(name))
        yield stage("scrape", [name], job, dependencies(inputs[f"sites.{name}"]))
    for name, corpus in params.corpora.items():
        yield _ingest(name, corpus, params, inputs)
    for name, entry in params.labelled.items():
        labelled = jobs.IngestLabelledJob(
            settings=LabelledSettings.part_of(entry),
            synthetic=_is_synthetic(entry),
            out=labelled_path(name),
        )
        yield stage("ingest_labelled", [name], labelled, dependencies(inputs[f"labelled.{name}"]))
    for name, corpus in params.corpora.items():
        yield from _cleaning(name, corpus)
    yield from _task_data(params, inputs)
    for name in used_corpora(params):
        scored = {
            key: path for key, path in _scored_sets(params).items() if key != f"corpora.{name}"
        }
        leaks = jobs.LeaksJob(
            settings=params.corpora[name].leaks,
            corpus=corpus_path(name),
            cleaned=cleaned_path(name) if params.corpora[name].clean else None,
            scored=scored,
            out=unleaked_path(name, params.corpora[name]),
        )
        yield stage("leaks", [name], leaks, [leaks.corpus, leaks.cleaned, *scored.values()])
        yield from _filtering(name, params.corpora[name])


def _filtering(name: str, entry: CorpusEntry) -> Iterator[Stage]:
    """The scores are a stage of their own, so that another threshold costs nothing."""
    if not (settings := entry.filter):
        return
    corpus, scorer = corpus_path(name), ScorerSettings.part_of(settings)
    score = jobs.ScorePairsJob(settings=scorer, corpus=corpus, out=f"data/pair_scores/{name}")
    yield stage("score_pairs", [name], score, [corpus, *folder_of(scorer)])
    job = jobs.FilterJob(
        settings=settings,
        corpus=corpus,
        captions=unleaked_path(name, entry),
        scores=score.out,
        out=captions_path(name),
    )
    yield stage("filter", [name], job, [corpus, job.captions, job.scores])


def folder_of(model: ScorerSettings | EncoderSettings | None) -> list[str]:
    """As a dependency, if the model is given by its path."""
    return dependencies([Path(model.folder)]) if model and model.folder else []


def _task_data(params: Params, inputs: Mapping[str, Sequence[Path]]) -> Iterator[Stage]:
    for name, text in params.texts.items():
        job = vl_jobs.TextJob(settings=text, out=set_path("texts", name))
        yield stage("ingest_text", [name], job, dependencies(list(map(Path, text.source))))
    for section, kind in (("questions", vl_jobs.QuestionsJob), ("sequences", vl_jobs.SequencesJob)):
        for name, entry in getattr(params, section).items():
            read = kind(settings=entry, synthetic=_is_synthetic(entry), out=set_path(section, name))
            yield stage(
                f"ingest_{section}", [name], read, dependencies(inputs[f"{section}.{name}"])
            )


def _ingest(
    name: str, entry: CorpusEntry, params: Params, inputs: Mapping[str, Sequence[Path]]
) -> Stage:
    origin: StoreSettings = entry
    if entry.site and entry.source:
        crawled = site_path(entry.site)
        reads = [*dependencies(inputs[f"corpora.{name}"]), crawled]
        entry = entry.model_copy(update={"source": [*entry.source, crawled]})
    elif entry.site:
        origin, reads = params.sites[entry.site], [site_path(entry.site)]
        given = entry.model_fields_set
        for side in given & {"short_side", "long_side"}:
            if getattr(entry, side) > getattr(origin, side):
                raise CutlineError(
                    f"params.yaml: corpora.{name}.{side}: is more than the crawl stores; "
                    f"raise sites.{entry.site}.{side} too"
                )
        # What the corpus does not state is as the site has it. Its own shares split it afresh.
        same = {key: getattr(origin, key) for key in {"short_side", "long_side", "quality"} - given}
        keeps = entry.keep_splits and (
            entry.fill_splits or "keep_splits" in given or not given & {"val_share", "test_share"}
        )
        entry = entry.model_copy(
            update=same | {"source": reads, "format": "corpus", "keep_splits": keeps}
        )
    else:
        reads = dependencies(inputs[f"corpora.{name}"])
    settings = CorpusSettings.part_of(entry)
    job = jobs.IngestJob(settings=settings, synthetic=_is_synthetic(origin), out=corpus_path(name))
    return stage("ingest", [name], job, reads)


def _cleaning(name: str, entry: CorpusEntry) -> Iterator[Stage]:
    """The look-ups are a stage of their own, so that other changes need no network."""
    if not (settings := entry.clean):
        return
    corpus, lookups = corpus_path(name), f"data/lookups/{name}" if settings.wikidata else None
    if lookups:
        job = jobs.LookupJob(
            settings=LookupSettings.part_of(settings),
            parentheses=settings.parentheses,
            corpus=corpus,
            out=lookups,
        )
        file = dependencies([Path(settings.file)]) if settings.file else []
        yield stage("lookup", [name], job, [corpus, *file])
    clean = jobs.CleanJob(
        settings=WordingSettings.part_of(settings),
        corpus=corpus,
        lookups=lookups,
        out=cleaned_path(name),
    )
    yield stage("clean", [name], clean, [corpus, lookups])


def dependencies(paths: Sequence[Path]) -> list[str]:
    return sorted({(DEMO if is_generated(path) else path).as_posix() for path in paths})


def _is_synthetic(entry: StoreSettings) -> bool:
    served = [entry.serve] if isinstance(entry, SiteSettings) and entry.serve else []
    return any(map(is_generated, [*entry.source, *served]))
