"""Corrections stay with their pictures, in the collection and in training."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import cutline
from tests.collection.plain import Colours, by_name, ingested, opened
from tests.helpers import encode, pairs, photo, reasons, write


@pytest.fixture
def corpus():
    for seed, name in enumerate(("IMG_1", "trip/IMG_1", "other")):
        write(Path(f"photos/{name}.jpg"), photo(seed))
        write(Path(f"photos/{name}.txt"), f"One {name}.\nTwo.")
    return ingested("w", "../photos")


def again():
    return sorted({path for path, _ in pairs(ingested("w", "../photos"))})


def test_leaving_one_out_does_not_hide_its_namesake(corpus):
    with opened(corpus) as collection:
        first = by_name(collection)["IMG_1.jpg"].id
        collection.work.add_classes(["tank"])
        collection.work.mark(first, "tank", True)
        collection.work.leave_out(first)
        assert again() == ["other.jpg", "trip/IMG_1.jpg"] and reasons(corpus) == [
            "left out by hand"
        ]
        collection.refresh()
        assert [hit.path for hit in collection.search()] == ["other.jpg", "trip/IMG_1.jpg"]
        assert collection.work.marks() == [(first, "tank", True)]
        collection.work.leave_out(first, False)
        assert collection.search()[0].caption == "One IMG_1.\nTwo."


def test_a_corrected_caption_does_not_pass_to_a_namesake(corpus, caplog):
    with opened(corpus) as collection:
        collection.work.correct(by_name(collection)["IMG_1.jpg"].id, "A  tank.")
    assert [t for p, t in pairs(ingested("w", "../photos")) if p == "IMG_1.jpg"] == ["A tank."]
    for suffix in (".jpg", ".txt"):
        Path(f"photos/IMG_1{suffix}").unlink()
    assert "A tank." not in dict(pairs(ingested("w", "../photos"))).values()
    assert "not there: IMG_1.jpg" in caplog.text


def test_a_change_touches_one_field_and_undo_restores_the_value_before(corpus):
    with opened(corpus) as collection, opened(corpus) as other_tab:
        picture, work = by_name(collection)["other.jpg"].id, collection.work
        work.correct(picture, "First.")
        work.correct(picture, "Second.")
        other_tab.work.leave_out(picture)
        work.leave_out(picture, False)
        assert collection.picture(picture).caption == "Second."
        again()
        collection.refresh()
        for caption in ("First.", "One other.\nTwo."):
            work.undo(picture=picture, field="captions")
            assert collection.picture(picture).caption == caption
        assert not collection.search('"second"') and not work.corrections()
        with pytest.raises(cutline.CutlineError, match="no change to undo"):
            work.undo(picture=picture, field="captions")


def test_ingest_alone_follows_a_picture_that_is_renamed_or_edited(corpus):
    with opened(corpus) as collection:
        for name in ("other.jpg", "IMG_1.jpg"):
            collection.work.leave_out(by_name(collection)[name].id)
    for suffix in (".jpg", ".txt"):
        Path(f"photos/other{suffix}").rename(f"photos/renamed{suffix}")
    turned = Image.open("photos/IMG_1.jpg").crop((4, 3, 156, 117)).rotate(90, expand=True)
    write(Path("photos/IMG_1.jpg"), encode(turned, "JPEG"))
    assert again() == ["trip/IMG_1.jpg"]
    write(Path("photos/IMG_1.jpg"), photo(77))
    assert again() == ["IMG_1.jpg", "trip/IMG_1.jpg"]


def test_of_identical_files_one_can_be_left_out_and_its_id_stays_with_it(corpus):
    shutil.copy("photos/other.jpg", "photos/a copy.jpg")
    write(Path("photos/a copy.txt"), "The same.")
    with opened(corpus) as collection:
        ids = {name: each.id for name, each in by_name(collection).items()}
        collection.work.leave_out(ids["a copy.jpg"])
        assert again() == ["IMG_1.jpg", "other.jpg", "trip/IMG_1.jpg"]
        Path("photos/a copy.jpg").unlink()
        collection.refresh()
        Path("photos/other.jpg").rename("photos/a copy.jpg")
        collection.refresh()
        assert by_name(collection)["a copy.jpg"].id == ids["other.jpg"]
    assert "a copy.jpg" in again()


def test_outside_its_workspace_a_corpus_is_as_it_was_corrected(corpus):
    with opened(corpus) as collection:
        collection.work.leave_out(by_name(collection)["IMG_1.jpg"].id)
        collection.work.correct(by_name(collection)["other.jpg"].id, "A tank.")
    copy = shutil.copytree(ingested("w", "../photos"), "copy")
    with opened(copy) as collection:
        assert {hit.path: hit.caption[:7] for hit in collection.search()} == {
            "other.jpg": "A tank.",
            "trip/IMG_1.jpg": "One tri",
        }


def test_a_file_that_cannot_be_read_is_listed_and_not_tried_until_it_changes(corpus, caplog):
    write(Path("photos/broken.jpg"), photo(5)[:600])
    for _ in range(2):
        with opened("photos") as collection:
            write(Path(f"photos/{len(collection)}.jpg"), photo(10 + len(collection)))
            collection.refresh()
            (file,) = collection.unreadable()
            assert (file["path"], file["reason"]) == ("photos/broken.jpg", "truncated image")
    assert caplog.text.count("skipped photos/broken.jpg") == 1
    write(Path("photos/broken.jpg"), photo(5))
    with opened("photos") as collection:
        assert not collection.unreadable() and "broken.jpg" in by_name(collection)


def test_work_on_folders_is_found_among_other_folders_and_nowhere_else(corpus):
    model = Colours()
    write(Path("b/1.jpg"), photo(50))
    write(Path("unrelated/1.jpg"), photo(51))
    with opened("photos", model=model) as collection:
        collection.work.add_classes(["tank"])
    with opened("photos", "b", model=model) as collection:
        collection.work.mark(in_b := by_name(collection)["1.jpg"].id, "tank", True)
    with opened(Path("b").rename("moved"), model=model) as collection:
        collection.work.add_classes(["tank"])
        assert collection.work.marks() == [(in_b, "tank", True)] and model.encoded == 4
    with opened("unrelated") as collection:
        assert not collection.work.classes()
    assert not list(Path("photos").rglob("*.jsonl"))
