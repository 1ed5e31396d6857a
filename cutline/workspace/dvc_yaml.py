"""The graph as DVC reads it."""

import hashlib
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from cutline.adapt.settings import CompareJob
from cutline.config import jobs, vl_jobs
from cutline.revisions import HUB_LOCK
from cutline.workspace.links import LIB
from cutline.workspace.node import PLANS, Stage

DVC_YAML = Path("dvc.yaml")
_HEADER = "# Generated from params.yaml by `cutline check`. Edit that file, not this one.\n"


def document(stages: Sequence[Stage]) -> tuple[dict[str, Any], str]:
    """The contents of dvc.yaml, and the hash of its shape."""
    entries: dict[str, Any] = {}
    metrics, curves = [], []
    for stage in stages:
        outs = [stage.job.out]
        if isinstance(stage.job, jobs.PretrainJob | vl_jobs.PretrainVlJob) and _has_curves(
            stage.job
        ):
            outs.append(stage.job.curves)
            curves.append(f"{stage.job.curves}/plots/metrics")
        if isinstance(stage.job, vl_jobs.FinetuneJob) and stage.job.finetuned:
            outs.append(stage.job.finetuned)
        if isinstance(
            stage.job,
            CompareJob | jobs.ProbeJob | jobs.MatchJob | jobs.CausalityJob | vl_jobs.ScoreJob,
        ):
            metrics.append(f"{stage.job.out}/metrics.json")
        entries[stage.name] = {
            "cmd": f"python -m stages.{stage.module} {stage.plan}",
            # DVC would take ${...} in a user's path for a template.
            "deps": [stage.plan, *(path.replace("${", r"\${") for path in stage.inputs)],
            "outs": outs,
        }
    shape = hashlib.sha256(json.dumps(entries, sort_keys=True).encode()).hexdigest()[:8]
    plan = {
        # Without the hash, DVC's run cache could restore the plan and skip the check of the shape.
        "cmd": f"python -m stages.plan --graph {shape}",
        "deps": ["params.yaml", str(HUB_LOCK), str(LIB), "stages"],
        "outs": [PLANS],
    }
    plots: list[Any] = [{folder: {"x": "step"}} for folder in curves]
    if curves:
        losses = {f"{folder}/train/loss.tsv": "loss" for folder in curves}
        plots.insert(0, {"Training loss": {"x": "step", "y": losses}})
    sections = {"params": ["params.yaml"], "metrics": metrics, "plots": plots}
    return {"stages": {"plan": plan} | entries} | {k: v for k, v in sections.items() if v}, shape


def _has_curves(job: jobs.Job) -> bool:
    adapter = job.settings.adapter if isinstance(job, jobs.PretrainJob) else None
    return not (adapter and adapter.ridge)


def write_dvc_yaml(contents: dict[str, Any]) -> bool:
    """Write the file if it differs, and say whether it did. `dvc freeze` marks are kept."""
    yaml = YAML(typ="safe", pure=True)
    try:
        present = yaml.load(DVC_YAML)
        frozen = [name for name, entry in present["stages"].items() if entry.get("frozen")]
    except (OSError, YAMLError, TypeError, KeyError, AttributeError):
        present, frozen = None, []
    stages = {n: e | {"frozen": True} if n in frozen else e for n, e in contents["stages"].items()}
    contents = contents | {"stages": stages}
    if contents == present:
        return False
    writer, text = YAML(), io.StringIO()
    writer.width = 4096
    writer.dump(contents, text)
    partial = DVC_YAML.with_name(".dvc.yaml.partial")
    partial.write_text(_HEADER + text.getvalue(), encoding="utf-8", newline="\n")
    partial.replace(DVC_YAML)
    return True
