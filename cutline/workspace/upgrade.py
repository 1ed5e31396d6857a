"""Finished training that is stale for no other reason than that the code has changed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import networkx
from pydantic import ValidationError

from cutline.revisions import read_revisions
from cutline.sources.masking import masked, with_addresses
from cutline.workspace.node import Stage

_TRAINING = ("adapt", "causality", "finetune", "pretrain_backbone", "pretrain_vl", "probe_sgd")


@dataclass(frozen=True)
class Keepable:
    training: list[str] = field(default_factory=list)
    stages: list[str] = field(default_factory=list)  # those, and the stale ones that they need

    @property
    def command(self) -> str | None:
        """It records their present outputs as the new code's."""
        return f"dvc commit --force {' '.join(self.stages)}" if self.stages else None


def keepable(repo: Any, stages: Sequence[Stage], stale: set[str]) -> Keepable:
    if not any(stage.module in _TRAINING and stage.name in stale for stage in stages):
        return Keepable()
    graph = repo.index.graph  # its edges point upstream
    recorded = {each.addressing: each for each in graph}
    status = repo.status()
    same = {s.name for s in stages if _same_but_for_code(repo, s, recorded[s.name], status)}
    training, needed = [], set[str]()
    for stage in stages:
        if stage.module in _TRAINING and stage.name in stale:
            before = networkx.descendants(graph, recorded[stage.name])
            chain = ({stage.name} | {each.addressing for each in before}) & stale
            if chain <= same:
                training.append(stage.name)
                needed |= chain & set(status)
    return Keepable(training, [stage.name for stage in stages if stage.name in needed])


def _same_but_for_code(repo: Any, stage: Stage, recorded: Any, status: dict[str, Any]) -> bool:
    if stage.name not in status:
        return True
    if status[stage.name] != [{"changed deps": {str(Path(stage.plan)): "modified"}}]:
        return False
    (plan,) = (dep for dep in recorded.deps if dep.def_path == stage.plan)
    try:
        earlier = json.loads(Path(repo.cache.local.oid_to_path(plan.hash_info.value)).read_bytes())
        # Validating it gives the defaults of any settings that this release has added.
        job = type(stage.job).model_validate_json(json.dumps(earlier["job"]))
    except (OSError, TypeError, ValidationError):
        return False
    before, now = (with_addresses(each.model_dump(), masked) for each in (job, stage.job))
    return before == now and earlier.get("revisions", {}).items() <= read_revisions().items()
