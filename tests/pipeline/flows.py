"""A cut-down graph, and what the tests of flows ask of it."""

import sys
from pathlib import Path

import psutil
from ruamel.yaml import YAML

import cutline
from tests.helpers import TINY, run, write_params

FLOW = (sys.executable, "-m", "pipeline")
PARAMS = {
    "corpora": {"scenes": {"source": "input/captioned/pairs.csv", "val_share": 0.2}},
    "labelled": {"vehicles": {"source": "input/labelled.zip"}},
    "backbones": {"a": TINY},
    "tasks": {"t": {"labelled": "vehicles", "draws": 2}},
    "report": {"umap_points": 0, "examples": 0},
}


def make(workspace, params, data=None):
    cutline.init(workspace, data=data)
    write_params(workspace, params)
    return workspace


def flow(workspace, server, *arguments, ok=True, **extra):
    return run(*FLOW, *arguments, cwd=workspace, ok=ok, **(server.env if server else {}), **extra)


def ran(done):
    lines = done.stderr.splitlines()
    return {line.split("'")[-2] for line in lines if "Running stage '" in line} - {"plan"}


def outputs(workspace):
    stages = YAML(typ="safe").load(workspace / "dvc.lock")["stages"]
    return {out["path"]: out["md5"] for stage in stages.values() for out in stage["outs"]}


def is_clean(workspace):
    return run("dvc", "status", "--json", cwd=workspace).stdout.strip() == "{}"


def processes_in(workspace):
    found = psutil.process_iter(["cwd", "cmdline"])
    return [p for p in found if p.info["cwd"] and Path(p.info["cwd"]) == workspace]
