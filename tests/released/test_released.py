"""What an earlier release stored opens whole."""

import json
import shlex
import tarfile
from pathlib import Path

import numpy as np
import pytest

import cutline
from tests.helpers import pairs, repro, run, splits


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def test_its_model_gives_the_same_vectors_and_its_index_the_same_hits(stored):
    model = cutline.load("w/data/backbones/a")
    found = model.embed([f"photos/{name}" for name in stored["vectors"]]).vectors
    np.testing.assert_allclose(found, list(stored["vectors"].values()), atol=1e-4)
    hits = model.search(like="photos/red/0.jpg", top=99, index="index")
    scores = {hit.path.partition("/photos/")[2]: hit.score for hit in hits}
    assert scores == pytest.approx(stored["hits"], abs=1e-4)


def test_its_corpus_reads_whole_and_its_pictures_keep_their_splits(stored):
    corpus = Path("w/data/corpora/scenes")
    cutline.ingest(corpus, "copy")
    cutline.ingest("photos", "afresh", val_share=0.2)
    assert pairs(Path("copy")) == pairs(corpus) and len(pairs(corpus)) == 18
    assert splits(Path("copy")) == splits(Path("afresh")) == splits(corpus)


def test_its_workspace_upgrades_and_keeps_its_training(stored):
    workspace = Path("w").resolve()
    run("git", "init", cwd=workspace)
    weights = (workspace / "data/backbones/a/model.safetensors").read_bytes()
    status = cutline.check(workspace)
    assert status.retrained == ["pretrain_backbone-a"]
    run(*shlex.split(status.keep_command), cwd=workspace)
    assert repro(workspace) == {"report"}
    assert (workspace / "data/backbones/a/model.safetensors").read_bytes() == weights
