"""`cutline check`: validate a workspace, bring it up to date, and say what would run."""

import os
import shutil
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from cutline.config.machine import Machine
from cutline.config.params import Params, load_params
from cutline.config.site import SiteSettings
from cutline.errors import CutlineError
from cutline.harvest.inputs import is_document
from cutline.sources.events import read_events
from cutline.sources.inputs import peek
from cutline.text.tagger import require_model
from cutline.workspace.crawls import adopt_crawl
from cutline.workspace.dvc_yaml import document, write_dvc_yaml
from cutline.workspace.links import LIB, LIBRARY, link
from cutline.workspace.paths import is_generated
from cutline.workspace.plan import Blueprint, blamed_on, blueprint, data_entries, write_plans
from cutline.workspace.repository import mend_lock
from cutline.workspace.running.survey import opened, survey
from cutline.workspace.stage import PARAMS, STATE
from cutline.workspace.template import Record, link_input, refresh_stages
from cutline.workspace.upgrade import keepable
from cutline.workspace.vl_check import look_at_vl, splits_needed


@dataclass(frozen=True)
class Status:
    stages: list[str]
    stale: list[str]  # those that `dvc repro` would run, or restore from its cache
    off: dict[str, str]  # entries that are switched off, each with the reason
    retrained: list[str] = field(default_factory=list)  # finished, and stale by new code alone
    keep_command: str | None = None  # what makes DVC keep those as they are


def check(
    workspace: str | os.PathLike[str] = ".", *, data: str | os.PathLike[str] | None = None
) -> Status:
    """Validate params and sources, repair links, and write dvc.yaml.

    Args:
        data: The folder that `input` should lead to on this machine.
    """
    folder = data_folder(data)
    if not Path(workspace).is_dir():
        raise CutlineError(f"{workspace}: no such folder; make a workspace with `cutline init`")
    with chdir(workspace):
        load_params(PARAMS)  # before anything is written into what may be no workspace
        Machine.from_environment()  # fails on a bad CUTLINE_ variable
        plan = update(Record.read(), folder)
        _look_inside(plan.params)
        mend_lock()
        with opened() as repo:
            stale = {node.name for node in survey(repo) if node.stale} - {"plan"}
            kept = keepable(repo, plan.stages, stale)
        names = [stage.name for stage in plan.stages]
        for stage in plan.stages:
            # DVC has its outputs, so its checkpoints are spent. Crawls and look-ups are added to.
            if stage.name not in stale and stage.module not in ("scrape", "lookup"):
                shutil.rmtree(STATE / stage.name, ignore_errors=True)
            if stage.module == "scrape":
                adopt_crawl(stage.name)
    return Status(
        names, [name for name in names if name in stale], plan.off, kept.training, kept.command
    )


def data_folder(data: str | os.PathLike[str] | None) -> Path | None:
    if data is not None and not Path(data).is_dir():
        raise CutlineError(f"--data: {data} is not a folder; give the folder that holds your data")
    return None if data is None else Path(data).resolve()


def update(record: Record, data: Path | None, *, online: bool = True) -> Blueprint:
    """Make the links, stages, graph and plans agree with params.yaml and this release."""
    link(LIB, LIBRARY)
    link_input(record, data)
    refresh_stages(record)
    plan = blueprint()
    write_dvc_yaml(document(plan.stages)[0])
    write_plans(plan.stages, online=online)
    return plan


def _look_inside(params: Params) -> None:
    needs: dict[str, list[Sequence[str]]] = {
        f"corpora.{model.corpus}": [["train"]]
        for section in (params.adapted, params.backbones)
        for model in section.values()
    }
    for task in params.probes.values():
        needs.setdefault(f"labelled.{task.labelled}", [["train"]]).append(task.score_on)
    needs |= {f"corpora.{c}": [["train"]] for e in params.vl.values() for c in e.used_corpora}
    for match in params.matches.values():
        needs.setdefault(f"corpora.{match.corpus}", []).append([match.score_on])
    for key, split in splits_needed(params):
        needs.setdefault(key, []).append(split)
    for key, entry in data_entries(params):
        if not any(map(is_generated, entry.source)):
            with blamed_on(key):
                peek(entry, needs.get(key, []))
    for name, events in params.events.items():
        if not any(map(is_generated, events.source)):
            with blamed_on(f"events.{name}"):
                next(read_events(events), None)
    for name, site in params.sites.items():
        with blamed_on(f"sites.{name}"):
            _look_at_site(site)
    for name, corpus in params.corpora.items():
        if (clean := corpus.clean) and (clean.entities or clean.wikidata):
            with blamed_on(f"corpora.{name}.clean.spacy_model"):
                require_model(clean.spacy_model)
    look_at_vl(params)
    for name, adapted in params.adapted.items():
        if adapted.base_folder:
            from cutline.encoders.hub import read_config  # it loads torch

            with blamed_on(f"adapted.{name}.base"):
                read_config(adapted.base)
    if not params.backbones:
        return
    # These load torch, so they wait until the cheap checks have passed.
    import torch

    from cutline.models.backbone import Backbone, BackboneSpec, check_architecture
    from cutline.models.weights import check_name
    from cutline.training.start import starting_backbone

    for name, backbone in params.backbones.items():
        with blamed_on(f"backbones.{name}.architecture"):
            check_architecture(backbone.architecture)
        with blamed_on(f"backbones.{name}.weights"):
            if backbone.weights_file:
                starting_backbone(backbone)
            elif backbone.weights:
                check_name(backbone.weights, backbone.architecture)
        if backbone.corpus and backbone.adapter and backbone.adapter.blocks:
            with blamed_on(f"backbones.{name}"), torch.device("meta"):  # its shape is enough
                spec = BackboneSpec(backbone.architecture, backbone.image_size)
                Backbone(spec).read_width(backbone.adapter.blocks)


def _look_at_site(site: SiteSettings) -> None:
    """Its files and the environment only: `check` fetches nothing."""
    from cutline.harvest.credentials import Credentials  # these load Scrapy and PDFium
    from cutline.harvest.lists import list_entries
    from cutline.harvest.saved import documents_in

    Credentials.from_environment()
    if site.serve and not is_generated(site.serve) and not Path(site.serve).is_dir():
        raise CutlineError(f"serve: {site.serve} is not a folder")
    for path in filterfalse(is_generated, map(Path, site.files)):
        if not is_document((file := documents_in(path)[0]).name):
            next(list_entries(file, site), None)
