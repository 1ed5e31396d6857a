"""Real `dvc repro` runs on a cut-down graph."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest

import cutline
from cutline.core.settings import merge
from tests.helpers import TINY, edit_params, environment, repro, rows, run, write, write_params

PARAMS = {
    "corpora": {"scenes": {"source": "input/captioned/pairs.csv", "val_share": 0.2}},
    "labelled": {"vehicles": {"source": "input/labelled.zip"}},
    "backbones": {"a": merge(TINY, {"train": {"snapshots": 1}})},
    "tasks": {"t": {"labelled": "vehicles", "draws": 2, "snapshots": True}},
    "report": {"umap_points": 0, "examples": 2},
}


@pytest.fixture(scope="module")
def finished(scenes, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("repro") / "a workspace"
    cutline.init(workspace, data=scenes / "raw")
    write_params(workspace, PARAMS)
    stale = cutline.check(workspace).stale
    assert repro(workspace) == set(stale)
    return workspace


@pytest.fixture
def workspace(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy", symlinks=True)


def test_results_follow_the_contract_and_dvc_shows_them(workspace):
    results = {row["metric"]: row for row in rows(workspace / "data/report/results.parquet")}
    assert list(results["top1"]) == ["model", "task", "metric", "value", "low", "high", "n"]
    assert {"top1", "top1_5shot", "top1@3", "top1@6", "top1/tank"} <= set(results)
    assert all(0 <= r["low"] <= r["value"] <= r["high"] <= 1 for r in results.values())
    predictions = rows(workspace / "data/scores/t/a/predictions.parquet")
    top1 = sum(row["label"] == row["predicted"] for row in predictions) / len(predictions)
    assert results["top1"]["value"] == top1

    shown = json.loads(run("dvc", "metrics", "show", "--json", cwd=workspace).stdout)[""]["data"]
    assert shown["data/scores/t/a/metrics.json"]["data"]["top1"] == round(top1, 4)
    assert run("dvc", "plots", "show", cwd=workspace).stderr == ""
    assert "val/loss.tsv" in (workspace / "dvc_plots/index.html").read_text()
    assert f"{top1:.3f}" in run("cutline", "results", cwd=workspace).stdout


def test_only_what_changed_runs_again(workspace):
    assert cutline.check(workspace).stale == []
    assert not list((workspace / ".state").iterdir())
    assert repro(workspace) == set()

    edit_params(workspace, {"tasks": {"t": {"draws": 3}}})
    assert cutline.check(workspace).stale == ["probe-a-t", "report"]
    assert repro(workspace) == {"probe-a-t", "report"}

    edit_params(workspace, {"backbones": {"b": {"extends": "a", "objective": "tokens"}}})
    (workspace / "stages/run.py").unlink()  # as if an upgrade had brought this file
    assert "run the same command again" in run("dvc", "repro", cwd=workspace, ok=False).stderr
    added = {"tokenize-b", "pretrain_backbone-b", "features-b-vehicles", "probe-b-t", "report"}
    assert repro(workspace) == added


def test_an_experiment_sets_a_parameter(workspace):
    run("dvc", "exp", "run", "-S", "tasks.t.draws=4", cwd=workspace)
    assert "means of 4 draws" in (workspace / "data/report/index.html").read_text("utf-8")
    shown = run("dvc", "exp", "show", "--csv", cwd=workspace).stdout
    assert "tasks.t.draws" in shown and "top1_5shot" in shown


def test_a_mistake_stops_any_stage(workspace):
    edit_params(workspace, {"backbones": {"a": {"train": {"stepz": 1}}}})
    for arguments in ([], ["-s", "-f", "probe-a-t"]):
        done = run("dvc", "repro", *arguments, cwd=workspace, ok=False)
        assert "backbones.a.train.stepz: unknown key" in done.stderr


def test_a_clone_elsewhere_needs_only_check(workspace, scenes, tmp_path):
    run("git", "add", "-A", cwd=workspace)
    run("git", "commit", "-m", "results", cwd=workspace)
    for file in (workspace / "dvc.lock", *(workspace / "data").rglob("*.*")):
        assert str(tmp_path.parent).encode() not in file.read_bytes(), file
    clone = tmp_path / "far/away"
    run("git", "clone", workspace, clone)
    shutil.copytree(workspace / ".dvc/cache", clone / ".dvc/cache")
    write(clone / "dvc.lock", "")  # as a kill can leave it
    cutline.check(clone, data=shutil.copytree(scenes / "raw", tmp_path / "their data"))
    assert repro(clone) == set()
    assert cutline.results(clone) == cutline.results(workspace)


def test_data_outside_the_workspace_is_tracked_without_its_path(workspace, scenes, tmp_path):
    outside = shutil.copytree(scenes / "raw/captioned", tmp_path / "photos ${x} $(y)")
    write_params(workspace, {"corpora": {"mine": {"source": "../photos/pairs.csv"}}})
    (tmp_path / "photos").symlink_to(outside)
    cutline.check(workspace)
    assert repro(workspace) == {"ingest-mine", "report"}
    edit_params(workspace, {"corpora": {"mine": {"source": str(outside / "pairs.csv")}}})
    cutline.check(workspace)
    assert repro(workspace, "ingest-mine") == {"ingest-mine"}
    assert str(tmp_path) not in (workspace / "dvc.lock").read_text()
    write(outside / "pairs.csv", "image,caption\n000000.jpg,only this")
    assert repro(workspace, "ingest-mine") == {"ingest-mine"}
    assert len(rows(workspace / "data/corpora/mine/captions.parquet")) == 1


def test_a_killed_run_resumes_and_ends_with_the_same_weights(workspace):
    stage, weights = "pretrain_backbone-a", workspace / "data/backbones/a/model.safetensors"
    edit_params(workspace, {"backbones": {"a": {"train": {"steps": 150}}}})
    shutil.rmtree(workspace / ".state")
    process = subprocess.Popen(
        ["dvc", "repro", stage],
        cwd=workspace,
        env=environment(CUTLINE_CHECKPOINT_SECONDS="0"),
        start_new_session=True,
    )
    while not list(workspace.glob(".state/*/run-*/checkpoint.safetensors")):
        assert process.poll() is None
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert not weights.exists()

    assert "resuming from step" in run("dvc", "repro", stage, cwd=workspace).stderr
    resumed = weights.read_bytes()
    assert "resuming" not in run("dvc", "repro", "-sf", stage, cwd=workspace).stderr
    assert weights.read_bytes() == resumed
