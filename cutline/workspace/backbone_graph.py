"""The stages that make backbones, and those that judge them by retrieval."""

from collections.abc import Iterator

from cutline.config import jobs
from cutline.config.backbone import BackboneSettings, NetworkSettings
from cutline.config.params import Params
from cutline.config.tasks import MatchSettings
from cutline.errors import CutlineError
from cutline.workspace.data_graph import backbone_path, captions_path, corpus_path, folder_of
from cutline.workspace.dynamics_graph import embed_stage, pairs_path, vectors_path
from cutline.workspace.node import Stage, stage
from cutline.workspace.vl_graph import scores_path

REFERENCE = "reference"  # in the results, the model off the shelf


def backbone_stages(params: Params) -> Iterator[Stage]:
    cached: dict[str, str] = {}  # adapters that see the same views share them
    for name, entry in params.backbones.items():
        weights = [entry.weights_file] if entry.weights_file else []
        network = NetworkSettings.part_of(entry)
        if entry.corpus is None:
            load = jobs.LoadBackboneJob(settings=network, out=backbone_path(name))
            yield stage("load_backbone", [name], load, weights)
            continue
        corpus, captions = corpus_path(entry.corpus), captions_path(entry.corpus)
        tokenizer = views = alignment = None
        if entry.reads_tokens:
            # A tokenizer each, so that `dvc exp run -S ...vocab_size=N` keeps the graph's shape.
            tokenizer = f"data/tokenizers/{name}"
            tokenize = jobs.TokenizeJob(
                corpus=corpus, captions=captions, vocab_size=entry.vocab_size, out=tokenizer
            )
            yield stage("tokenize", [name], tokenize, [corpus, captions])
        if entry.adapter:
            job = jobs.ViewsJob(
                network=network,
                augment=entry.augment,
                views=entry.adapter.views,
                blocks=entry.adapter.blocks,
                corpus=corpus,
                out=f"data/views/{name}",
            )
            views = cached.setdefault(job.model_dump_json(exclude={"out"}), job.out)
            if views == job.out:
                yield stage("views", [name], job, [corpus, *weights])
        inputs = [corpus, captions, tokenizer]
        if "contrastive" in entry.losses:
            encoder = params.encoders[entry.contrastive.encoder]
            embeddings = vectors_path("corpora", entry.corpus, entry.contrastive.encoder)
            alignment = jobs.Alignment(encoder=encoder, embeddings=embeddings, views=views)
            yield embed_stage(entry.corpus, entry.contrastive.encoder, params)
            inputs += [embeddings, views, *folder_of(encoder)]
        pretrain = jobs.PretrainJob(
            pairs=_pairs(name, entry, params),
            settings=entry,
            corpus=corpus,
            captions=captions,
            tokenizer=tokenizer,
            alignment=alignment,
            curves=f"data/curves/{name}",
            out=backbone_path(name),
        )
        yield stage("pretrain_backbone", [name], pretrain, [*inputs, pretrain.pairs, *weights])


def _pairs(name: str, entry: BackboneSettings, params: Params) -> str | None:
    if not entry.dce or "dce" not in entry.losses:
        return None
    if params.pairs[entry.dce].corpus != entry.corpus:
        raise CutlineError(
            f"params.yaml: backbones.{name}.dce: has pairs of another corpus than {entry.corpus}"
        )
    return pairs_path(entry.dce)


def matched_models(name: str, params: Params) -> list[str]:
    task = params.matches[name]
    able = [n for n, e in params.backbones.items() if e.corpus and "contrastive" in e.losses]
    able += params.adapted
    named = [*(able if task.models is None else task.models), *filter(None, [task.baseline])]
    chosen = [model for model in dict.fromkeys(named) if model in params.backbones | params.adapted]
    if unable := [model for model in chosen if model not in able]:
        raise CutlineError(
            f"params.yaml: tasks.{name}: {unable[0]} cannot match pictures with captions, as it "
            "is not trained with the objective contrastive"
        )
    if not chosen and not task.reference:
        raise CutlineError(f"params.yaml: tasks.{name}: no backbone has the objective contrastive")
    return chosen + [REFERENCE] * bool(task.reference)


def match_stages(params: Params) -> Iterator[Stage]:
    for name, task in params.matches.items():
        models = matched_models(name, params)
        for number, model in enumerate(models, 1):
            reference = task.reference if number == len(models) else None
            entry = None if reference else params.backbones.get(model)
            encoder = entry.contrastive.encoder if entry else None
            job = jobs.MatchJob(
                settings=MatchSettings.part_of(task),
                model_name=model,
                task_name=name,
                corpus=corpus_path(task.corpus),
                captions=captions_path(task.corpus),
                model=None if reference else backbone_path(model),
                embeddings=vectors_path("corpora", task.corpus, encoder) if encoder else None,
                reference=reference,
                out=scores_path(model, name),
            )
            if encoder:
                yield embed_stage(task.corpus, encoder, params)
            inputs = [job.corpus, job.captions, job.model, job.embeddings]
            yield stage("match", [model, name], job, [*inputs, *folder_of(reference)])
