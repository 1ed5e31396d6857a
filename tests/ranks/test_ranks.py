"""Two gloo ranks under torchrun, against one process."""

import shutil
import sys

import numpy as np
import psutil
import pytest
import safetensors.numpy

from cutline.core.settings import merge
from cutline.core.stage import Stage
from tests.helpers import REPOSITORY, TINY, rows, run
from tests.pipeline.flows import PARAMS, make, processes_in
from tests.services import background, free_ports, until
from tests.vl_helpers import TINY_BERT, run_stages

TRAIN = {"steps": 3, "batch_size": 6, "dropout": 0.0, "validations": 2}
BACKBONE = {"architecture": "test_resnet", "image_size": 32}
EVERYTHING = {
    "demo": {"captioned": 40, "labelled": 48, "stories": 60, "questions": 30, "clips": 20},
    "corpora": {
        "c": {
            "source": "data/demo/captioned/pairs.csv",
            "images": "data/demo/captioned/images.zip",
            "val_share": 0.2,
        },
        "few": {"extends": "c", "max_images": 6, "max_captions": 1, "filter": True},
    },
    "labelled": {"l": {"source": "data/demo/labelled.zip"}},
    "events": {"e": {"source": "data/demo/stories.csv"}},
    "metrics": {"w": {"events": "e", "shares": []}},
    "pairs": {"p": {"corpus": "c", "metric": "w"}, "f": {"corpus": "few", "metric": "w"}},
    "backbones": {
        "b": BACKBONE,
        "a": TINY
        | {
            "corpus": "c",
            "dce": "p",
            "objectives": {"mlm": 1, "contrastive": 1, "simclr": 1, "mrm": 1},
        },
        "adapted": BACKBONE
        | {"corpus": "c", "objective": "contrastive", "adapter": {"views": 2, "dropout": 0.0}}
        | {"train": TINY["train"]},
    },
    "regions": {"r": {"backbone": "b", "grid": 2, "clusters": 3}},
    "questions": {
        "q": {"source": "data/demo/vqa/questions.csv", "images": "data/demo/vqa/images.zip"}
    },
    "sequences": {
        "s": {
            "source": ["data/demo/clips/train_annots.json", "data/demo/clips/val_annots.json"],
            "images": "data/demo/clips/vcr1images.zip",
        }
    },
    "vl": {
        "m": {"regions": "r", "corpora": ["c"], "dce": ["p"], "bert": TINY_BERT, "train": TRAIN}
        | {"width": 16, "layers": 1}
    },
    "tasks": {
        "t": {"labelled": "l", "models": ["b"], "protocol": "sgd", "draws": 2}
        | {"sgd": {"epochs": 2, "batch_size": 7}},
        "vqa": {"kind": "vqa", "questions": "q", "train": TRAIN},
        "order": {"kind": "image_order", "sequences": "s", "train": TRAIN},
    },
}


def on_two_ranks(*arguments, cwd=REPOSITORY, **extra):
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2")
    meeting = ("--master-addr=127.0.0.1", f"--master-port={free_ports(1)[0]}")
    worker = ("-m", "tests.ranks.worker", *arguments)
    run(*torchrun, *meeting, *worker, cwd=cwd, PYTHONPATH=str(REPOSITORY), **extra)


def test_gradients_equal_those_of_the_joined_batch(scenes, tmp_path):
    on_two_ranks("gradients", scenes, tmp_path)


def test_mined_pairs_equal_brute_force():
    on_two_ranks("mining")


def test_the_group_ends_before_the_process_does():
    on_two_ranks("late_imports")


def assert_alike(actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        for key, value in theirs.items():
            numeric = np.asarray(value).dtype.kind == "f"
            assert ours[key] == (pytest.approx(value, abs=2e-3, rel=2e-3) if numeric else value)


def test_every_stage_that_runs_on_ranks_writes_what_one_process_does(tmp_path):
    one = make(tmp_path / "one", EVERYTHING)
    ran = run_stages(one, "finetune", "probe", "pretrain", "score_pairs")
    shared = [stage for stage in ran if stage.needs == "ranks"]
    marked = {kind for kind, stage in Stage.KINDS.items() if stage.needs == "ranks"}
    # adapt has a test of its own, with the other tests of that stage.
    assert {stage.kind for stage in shared} | {"adapt"} == marked
    two = shutil.copytree(one, tmp_path / "two", symlinks=True)
    for folder in (".state", *(stage.out for stage in shared)):
        shutil.rmtree(two / folder)
    on_two_ranks("stages", *(stage.name for stage in shared), cwd=two, CUTLINE_MICRO_BATCH="4")

    for stage in shared:
        names = sorted(file.name for file in (one / stage.out).iterdir())
        assert sorted(file.name for file in (two / stage.out).iterdir()) == names
    for pattern in (
        "embeddings/**/",
        "features/**/",
        "regions/**/",
        "pairs/**/",
        "vl/m/",
        "views/*/",
        "pair_scores/*/",
        "backbones/adapted/",
    ):
        files = [file.relative_to(one) for file in one.glob(f"data/{pattern}*.parquet")]
        assert files
        for file in files:
            assert_alike(rows(two / file), rows(one / file))
    for file in one.glob("data/scores/*/*/predictions.parquet"):  # each example once
        ours, theirs = (rows(root / file.relative_to(one)) for root in (two, one))
        assert ours == theirs
    ours, theirs = (
        safetensors.numpy.load_file(root / "data/metrics/w/metric.safetensors")
        for root in (two, one)
    )
    np.testing.assert_allclose(ours["W"], theirs["W"], atol=1e-3)


@pytest.mark.parametrize(
    "setting",
    [
        {"CUTLINE_RANKS": "2"},
        {"CUTLINE_HOSTS": "127.0.0.1,other", "CUTLINE_REMOTE_SHELL": "env -C / ON={host} sh -c"},
    ],
    ids=["processes", "hosts"],
)
def test_a_killed_rank_fails_the_stage_and_the_next_run_resumes(setting, scenes, tmp_path):
    stage, steps = "pretrain_backbone-a", {"backbones": {"a": {"train": {"steps": 100}}}}
    workspace = make(tmp_path / "it's a workspace", merge(PARAMS, steps), scenes / "raw")
    run_stages(workspace, "tokenize")
    graph, log = (workspace / "dvc.yaml").read_bytes(), tmp_path / "log"
    setting = setting | {"CUTLINE_CHECKPOINT_SECONDS": "0", "GLOO_SOCKET_IFNAME": "lo"}
    with background("dvc", "repro", "-s", stage, cwd=workspace, log=log, **setting) as process:
        until(lambda: list(workspace.glob(".state/*/run-*/*.safetensors")) or process.poll())
        started = psutil.Process(process.pid).children(recursive=True)
        (second,) = (each for each in started if each.environ().get("RANK") == "1")
        second.kill()
        assert process.wait(120)
        until(lambda: not processes_in(workspace), 30)
    assert "failed or was killed" in log.read_text() and "Traceback" not in log.read_text()
    assert not (workspace / "data/backbones/a").exists()

    done = run("dvc", "repro", "-s", stage, cwd=workspace, **setting)
    assert done.stderr.count("resuming from step") == 1
    assert (workspace / "data/backbones/a/model.safetensors").exists()
    assert stage not in run("dvc", "status", "--json", cwd=workspace).stdout
    assert (workspace / "dvc.yaml").read_bytes() == graph
