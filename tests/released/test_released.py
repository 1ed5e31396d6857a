"""What an earlier release stored opens whole."""

import json
import shlex
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import cutline
from cutline.corpus.fingerprints import as_matrix, read_fingerprints
from cutline.pictures.fingerprint import fingerprint
from cutline.pictures.near_duplicates import first_matches
from tests.helpers import encode, pairs, repro, run, splits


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
    trained_with = splits(workspace / "data/captions/scenes")
    status = cutline.check(workspace)
    assert sorted(file.stem for file in workspace.glob("stages/*.py")) == [
        "__init__",
        "plan",
        "run",
    ]
    assert status.retrained == ["pretrain_backbone-a"]
    run(*shlex.split(status.keep_command), cwd=workspace)
    assert repro(workspace) == {"report"}
    assert (workspace / "data/backbones/a/model.safetensors").read_bytes() == weights
    assert splits(workspace / "data/captions/scenes") == trained_with


def test_its_fingerprints_find_a_mirrored_copy(stored):
    table = read_fingerprints(Path("w/data/corpora/scenes"))
    mirrored = encode(ImageOps.mirror(Image.open("photos/red/0.jpg")), "JPEG")
    (row,) = first_matches(np.frombuffer(fingerprint(mirrored), np.uint8)[None], as_matrix(table))
    assert table["image_id"][row].as_py() == "red/0.jpg"


def test_its_edited_stage_is_kept_and_is_never_passed_over(stored, caplog):
    workspace = Path("w").resolve()
    run("git", "init", cwd=workspace)
    edited = workspace / "stages/ingest.py"
    edited.write_text(edited.read_text() + "# mine\n")
    cutline.check(workspace)
    assert edited.exists() and "stages/ingest.py has your edits" in caplog.text
    assert "has no function run" in run("dvc", "repro", cwd=workspace, ok=False).stderr
