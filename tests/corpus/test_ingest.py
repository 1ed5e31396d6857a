from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutline import CutlineError, ingest
from cutline.corpus.collect import decode_each, hashed_split
from cutline.corpus.identity import hash_of
from cutline.corpus.readers.records import Picture, Record
from cutline.corpus.settings import CorpusSettings
from cutline.corpus.subsample import apportion
from tests.helpers import pairs, picture, reasons, rows, splits, uncaptioned, write, write_pictures


def table(folder, lines, header="image,caption"):
    return write(folder / "pairs.csv", "\n".join([header, *lines]))


def test_every_row_is_kept_or_rejected_and_the_run_goes_on(tmp_path):
    source, out = write_pictures(tmp_path / "in", "a.jpg", "b.jpg"), tmp_path / "out"
    write(source / "cut.jpg", picture(size=(90, 90))[:-300])
    write(source / "big.png", picture(size=(200, 200), format="PNG"))
    bad = ["gone.jpg,x", "cut.jpg,x", "cut.jpg,y", "big.png,x", "b.jpg, ", "b.jpg," + "x" * 10_001]
    path = table(source, [*bad, "a.jpg,good"])
    counts = ingest(path, out, max_pixels=10_000, max_reject_share=0.9)
    assert pairs(out) == [("a.jpg", "good")]
    assert len(rows(out / "images")) == 1
    assert [(row["source"][-1], row["reason"]) for row in rows(out / "rejects.parquet")] == [
        ("2", "missing image"),
        ("3", "truncated image"),
        ("4", "truncated image"),
        ("5", "oversized image"),
        ("7", "oversized caption"),
    ]
    assert uncaptioned(out) == ["b.jpg"]
    assert counts["rejected"] == Counter(reasons(out))

    with pytest.raises(CutlineError, match=r"5 of 7 rows .* max_reject_share"):
        ingest(path, out, max_pixels=10_000)
    with pytest.raises(CutlineError, match=r"(?s)no usable row.*gone\.jpg.*--images"):
        ingest(table(source, bad[:1]), out, max_reject_share=1.0)
    assert pairs(out) == [("a.jpg", "good")]


def test_adding_reordering_or_renaming_moves_no_picture(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    write_pictures(source, *(f"{number}.jpg" for number in range(60)))
    shares = {"val_share": 0.3, "test_share": 0.3}
    ingest(table(source, [f"{number}.jpg,x" for number in range(30)]), out, **shares)
    before = splits(out)
    assert set(before.values()) == {"train", "val", "test"}
    for number in range(60):
        (source / f"{number}.jpg").rename(source / f"new{number}.jpg")
    ingest(table(source, [f"new{number}.jpg,y" for number in range(59, -1, -1)]), out, **shares)
    assert all(splits(out)[f"new{name}"] == split for name, split in before.items())


def test_hashed_splits_have_the_shares_asked_for():
    settings = CorpusSettings(source=["x"], val_share=0.1, test_share=0.2)
    counts = Counter(hashed_split(hash_of(b"%d" % number), settings) for number in range(10_000))
    assert dict(counts) == pytest.approx({"train": 7000, "val": 1000, "test": 2000}, abs=150)


def test_a_cut_keeps_n_usable_pictures_in_the_given_proportions(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    lines = []
    for number in range(50):
        write(source / f"{number}.jpg", picture(number) if number % 4 else b"broken")
        lines += [f"{number}.jpg,c{k},{'train' if number < 40 else 'val'}" for k in range(3)]
    settings = {"max_images": 10, "max_captions": 2}
    counts = ingest(table(source, lines, "image,caption,split"), out, **settings)
    assert counts["images"] == {"train": 8, "val": 2, "test": 0}
    assert Counter(text for _, text in pairs(out)) == {"c0": 10, "c1": 10}
    assert len(pairs(out)) + len(reasons(out)) == len(lines)
    chosen = splits(out)
    ingest(table(source, lines[::-1], "image,caption,split"), out, **settings)
    assert splits(out) == chosen


@given(st.lists(st.integers(1, 500), min_size=1, max_size=4), st.floats(0, 1))
def test_apportioning_is_exact_and_within_one_of_each_share(sizes, share):
    total = int(share * sum(sizes))
    counts = apportion(sizes, total)
    assert sum(counts) == total
    assert all(abs(c - s * total / sum(sizes)) < 1 for c, s in zip(counts, sizes, strict=True))


def test_decoding_reads_only_a_little_ahead(monkeypatch):
    monkeypatch.setenv("CUTLINE_WORKERS", "2")
    records = iter([Record("", Picture(str(i), "", picture), "x") for i in range(1000)])
    next(decode_each(records, CorpusSettings(source=["x"])))
    assert len(list(records)) > 950


def test_the_corpus_does_not_depend_on_the_worker_count(scenes, tmp_path, monkeypatch):
    for workers in "14":
        monkeypatch.setenv("CUTLINE_WORKERS", workers)
        ingest(scenes / "raw/captioned", tmp_path / workers)
    for name in ("captions.parquet", "rejects.parquet", "images/00000.parquet", "artifact.json"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "4" / name).read_bytes()
