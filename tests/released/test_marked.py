"""Users' work, as the release with marks.sqlite and corrections.json stored it, is all there."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import cutline
from cutline.collection.places import Places
from cutline.core.user_cache import UserCache, upload_key
from cutline.encoders.features import FeatureCache
from tests.collection.plain import by_name
from tests.helpers import pairs, run
from tests.vl_helpers import run_stages

MODEL, CORPUS = "w/data/backbones/model", Path("w/data/corpora/photos")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format-1-marked.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user"))
    run("git", "init", cwd="w")
    return json.loads(Path("expected.json").read_text())


def check_marks(work, first, second):
    assert work.classes() == ["tank", "ship"]
    assert work.marks() == [(first, "tank", True), (second, "ship", False)]
    assert work.selections().items() >= {"Chapter 1": [second, first], "empty": []}.items()
    change = work.add_classes(["removed"])
    assert (second, "removed", True) in work.marks()
    work.undo(change)


def ingest_again():
    """As in a fresh clone, which has no corpus to tell what the stored names stand for."""
    shutil.rmtree(CORPUS)
    run_stages(Path("w"), "ingest")
    return pairs(CORPUS)


@pytest.mark.parametrize("is_served_first", [False, True])
def test_a_workspace_keeps_its_marks_corrections_and_ids(stored, is_served_first):
    ids, files = stored["ids"], [Path("w/marks.sqlite"), Path("w/corrections.json")]
    before = [file.read_bytes() for file in files]
    if is_served_first:
        with cutline.Collection.open("w") as collection:
            check_marks(collection.work, ids["50.jpg"], ids["51.jpg"])
            assert collection.picture(ids["a.jpg"]).caption == "One.\nTwo."
            assert len(collection.search(limit=999)) == len(ids) - 1
        Path("photos/50.jpg").rename("photos/renamed.jpg")
    trained = ingest_again()
    assert not {"input/40.jpg", "input/copy.jpg"} & set(dict(trained))
    assert "input/30.jpg" in dict(trained)
    assert {"Dusk at Tromsø.", "One.", "Two."} <= {caption for _, caption in trained}
    with cutline.Collection.open("w") as collection:
        pictures = {Path(name).stem: each for name, each in by_name(collection).items()}
        check_marks(
            collection.work, pictures["renamed" if is_served_first else "50"].id, ids["51.jpg"]
        )
        assert {name for name, each in pictures.items() if each.left_out} == {"40", "copy"}
        assert collection.work.selections()["gone"] == [pictures["40"].id]
        collection.work.undo(picture=pictures["41"].id, field="captions")
    with cutline.Collection.open("w") as collection:  # The old files are not read in again.
        assert by_name(collection)["input/41.jpg"].caption.startswith("In this old photo")
    assert UserCache().get(upload_key(stored["upload"]))
    assert [file.read_bytes() for file in files] == before


def test_a_folder_keeps_its_marks_and_they_then_survive_a_move(stored):
    (kept,) = Path("user/cutline").iterdir()
    kept.rename(Places.of(MODEL, "folder").data_folder)  # which goes by where the folder lies
    for folder in ("folder", "moved"):
        Path("folder").rename(folder)
        with cutline.Collection.open(MODEL, folder) as collection:
            check_marks(collection.work, *(by_name(collection)[f"{n}.jpg"].id for n in (0, 1)))


def test_an_index_gives_the_same_hits_with_nothing_encoded(stored, monkeypatch):
    monkeypatch.setattr(FeatureCache, "add_pictures", None)
    for _ in range(2):
        hits = cutline.load(MODEL).search(text="blue sky", index="index")
        scores = {f"folder/{Path(hit.path).name}": hit.score for hit in hits}
        assert scores == pytest.approx(stored["hits"], abs=1e-5)
