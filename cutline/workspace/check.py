"""`cutline check`: validate a workspace, bring it up to date, and say what would run."""

import os
import shutil
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

from cutline.core.errors import CutlineError
from cutline.core.machine import Machine
from cutline.core.state import STATE, State
from cutline.features import Params
from cutline.workspace.dvc_yaml import document, write_dvc_yaml
from cutline.workspace.links import LIB, LIBRARY, link
from cutline.workspace.params import PARAMS, load_params
from cutline.workspace.plan import Blueprint, blueprint, write_plans
from cutline.workspace.repository import mend_lock
from cutline.workspace.status import opened, survey
from cutline.workspace.template import WorkspaceRecord, link_input, refresh_stages
from cutline.workspace.upgrade import keepable


@dataclass(frozen=True)
class Status:
    """What `cutline check` found, by the names of stages and of entries in params.yaml."""

    stages: list[str]
    stale: list[str]  # those that `dvc repro` would run, or restore from its cache
    off: dict[str, str]  # entries that are switched off, each with the reason
    retrained: list[str] = field(default_factory=list)  # trained, and stale only through new code
    keep_command: str | None = None  # the command that makes DVC keep `retrained` as they are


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
        plan = update(WorkspaceRecord.read(), folder)
        _check_features(plan.params)
        mend_lock()
        with opened() as repo:
            stale = {node.name for node in survey(repo, plan.stages) if node.stale} - {"plan"}
            kept = keepable(repo, plan.stages, stale)
        names = [stage.name for stage in plan.stages]
        for stage in plan.stages:
            # A finished stage needs no checkpoints. Downloads stay, as the next run adds to them.
            if stage.name not in stale and stage.needs != "network":
                shutil.rmtree(STATE / stage.name, ignore_errors=True)
            stage.recover(State(STATE / stage.name))
    return Status(
        names, [name for name in names if name in stale], plan.off, kept.training, kept.command
    )


def data_folder(data: str | os.PathLike[str] | None) -> Path | None:
    """Validate the `--data` option, and return it as an absolute path."""
    if data is not None and not Path(data).is_dir():
        raise CutlineError(f"--data: {data} is not a folder; give the folder that holds your data")
    return None if data is None else Path(data).resolve()


def update(record: WorkspaceRecord, data: Path | None, *, online: bool = True) -> Blueprint:
    """Make the links, stages, graph and plans agree with params.yaml and this release."""
    link(LIB, LIBRARY)
    link_input(record, data)
    refresh_stages(record)
    plan = blueprint()
    write_dvc_yaml(document(plan.stages)[0])
    write_plans(plan.stages, online=online)
    return plan


def _check_features(params: Params) -> None:
    """Run each feature's own checks, telling it which data splits all the features need."""
    features, needs = params.features(), dict[str, list[Sequence[str]]]()
    for key, splits in (need for feature in features for need in feature.splits_needed()):
        needs.setdefault(key, []).append(splits)
    for feature in features:
        feature.check(needs)
