import pytest

from cutline.core.errors import CutlineError
from cutline.corpus.corrections import Correction, change_corrections, read_corrections
from cutline.corpus.ingest import ingest_corpus
from cutline.corpus.settings import CorpusSettings
from tests.helpers import reasons, rows, write, write_pictures


def ingested(tmp_path, corrections, *sources):
    for source in sources:
        names = ["a.jpg", f"{source}.jpg"]
        write_pictures(tmp_path / source, *names)
        table = "".join(f"{name},{text}\n" for name in names for text in ("One.", "Two."))
        write(tmp_path / source / "captions.csv", f"image,caption\n{table}")
    settings = CorpusSettings(source=[str(tmp_path / source) for source in sources])
    ingest_corpus(settings, tmp_path / "c", None, corrections)
    return [(row["image_id"], row["text"]) for row in rows(tmp_path / "c/captions.parquet")]


def test_a_correction_replaces_all_of_a_pictures_captions(tmp_path):
    own = {"a.jpg": Correction(left_out=True), "x.jpg": Correction(captions=["A  tank."])}
    assert ingested(tmp_path, own, "x") == [("x.jpg", "A tank.")]
    assert reasons(tmp_path / "c") == ["left out by hand"] * 2


def test_it_follows_its_picture_when_a_source_is_added_unless_two_fit(tmp_path, caplog):
    own = {"a.jpg": Correction(left_out=True), "x.jpg": Correction(left_out=True)}
    assert {name for name, _ in ingested(tmp_path, own, "x", "y")} == {
        "x/a.jpg",
        "y/a.jpg",
        "y/y.jpg",
    }
    assert "not there: a.jpg" in caplog.text


def test_a_mistyped_file_is_named_and_left_as_it_is(tmp_path):
    file = write(
        tmp_path / "corrections.json",
        text := '{"corpora": {"c": {"pictures": {"a": {"leftout": true}}}}}',
    )
    with pytest.raises(CutlineError, match=r"corrections\.json.*left_out"):
        change_corrections(tmp_path, "c", {"b": Correction(left_out=True)})
    assert file.read_text() == text and not read_corrections(tmp_path / "none", "c")
