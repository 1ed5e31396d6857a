"""Two clones and a real S3 server."""

import getpass
import os
import re
import sys
import uuid
from contextlib import chdir
from unittest.mock import patch

import pytest

import cutline
from cutline.workspace.schedule import Slot
from cutline.workspace.session import session
from tests.helpers import REPOSITORY, edit_params, run
from tests.pipeline.flows import PARAMS, flow, is_clean, make, outputs, ran
from tests.services import KEY, SECRET, s3_server

KEYS = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_MAX_ATTEMPTS": "1"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as served:
        yield served


def set_remote(workspace, s3):
    url, files = s3
    files.mkdir(bucket := uuid.uuid4().hex)
    run("dvc", "remote", "add", "--default", "team", f"s3://{bucket}/cache", cwd=workspace)
    run("dvc", "remote", "modify", "team", "endpointurl", url, cwd=workspace)
    return bucket


def clone(workspace, folder):
    run("git", "add", "-A", cwd=workspace)
    run("git", "commit", "-m", "share", cwd=workspace)
    run("git", "clone", workspace, folder)
    return folder


def assert_every_model_beats_its_baseline(workspace):
    top1 = {r.model: r for r in cutline.results(workspace) if r.metric == "top1"}
    for model in ("bicaption", "mlm", "tokens", "magazine"):
        assert top1[model].low > top1["random"].high
    found = {(r.task, r.model, r.metric): r for r in cutline.results(workspace)}
    by_text = {"vqa": 0.31, "vcr": 1 / 12, "event_order": 1 / 3, "image_order": 0.5}  # at best
    for task, ceiling in by_text.items():
        assert found[task, "text_only", "accuracy"].low <= ceiling + 0.01
        for model in ("uniter_dce", "vlbert_dce"):
            assert found[task, model, "accuracy/vs_text_only"].low > 0
    assert "Synthetic data" in (workspace / "data/report/index.html").read_text("utf-8")


@pytest.mark.demo
def test_a_second_clone_gets_the_whole_demo_without_running_a_stage(s3, prefect, tmp_path):
    first = tmp_path / "first"
    stages = cutline.init(first).stages
    bucket = set_remote(first, s3)
    second = clone(first, tmp_path / "far/away")  # with no dvc.lock
    user = {"USER": "a-user-name", "LOGNAME": "a-user-name"}
    assert ran(flow(first, prefect, **KEYS, **user)) == set(stages)
    assert_every_model_beats_its_baseline(first)

    assert not ran(flow(second, prefect, **KEYS))
    assert outputs(second) == outputs(first) and is_clean(second)
    edit_params(second, {"backbones": {"mlm": {"train": {"steps": 20}}}})
    after = {"features-mlm-vehicles", "probe-mlm-probe_synthetic", "umap", "report"}
    assert ran(flow(second, prefect, **KEYS)) == {"pretrain_backbone-mlm", *after}

    private = [tmp_path, REPOSITORY, sys.prefix, f"/{getpass.getuser()}/", "a-user-name", SECRET]
    pattern = re.compile("|".join(re.escape(str(each)) for each in private).encode())
    stored = s3[1].cat(s3[1].find(bucket)) | {"dvc.lock": (first / "dvc.lock").read_bytes()}
    assert len(stored) > 3 * len(stages)
    assert not [name for name, data in stored.items() if pattern.search(data)]


def test_an_unreachable_remote_loses_no_work(s3, prefect, scenes, tmp_path):
    first = make(tmp_path / "first", PARAMS, scenes / "raw")
    bucket, target = set_remote(first, s3), "leaks-scenes"
    down = ("dvc", "remote", "modify", "--local", "team", "endpointurl", "http://127.0.0.1:1")
    run(*down, cwd=first)
    done = flow(first, prefect, target, **KEYS)
    assert len(ran(done)) == 3 and "the next run pushes it" in done.stderr
    assert not s3[1].find(bucket)

    # It fails when a stage turns to it, although it answered at the start.
    (first / ".dvc/config.local").unlink()
    with chdir(first), patch.dict(os.environ, KEYS), session(["tokenize-a"]) as running:
        assert not running.trouble
        run(*down, cwd=first)
        assert running.run(running.nodes[-1], Slot(1), print)
        assert "could not be used" in running.trouble
    (first / ".dvc/config.local").unlink()

    assert not ran(flow(first, prefect, "tokenize-a", **KEYS))
    second = clone(first, tmp_path / "second")  # with its dvc.lock
    cutline.check(second, data=scenes / "raw")
    assert not ran(flow(second, prefect, "tokenize-a", **KEYS))
    assert (second / "data/tokenizers/a").is_dir()

    # A record whose files someone has deleted only costs the time to run the stage.
    s3[1].rm(f"{bucket}/cache/files", recursive=True)
    run("git", "clone", first, third := tmp_path / "third")
    cutline.check(third, data=scenes / "raw")
    assert ran(flow(third, prefect, "ingest-scenes", **KEYS)) == {"ingest-scenes"}
