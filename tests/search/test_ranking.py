"""Word search, filters and packed vectors, against cases worked by hand and brute force."""

import csv
import io

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cutline
from cutline.core.errors import CutlineError
from cutline.corpus.listing import pictures_in
from cutline.search import indexing, vectors
from cutline.search.catalogue import Catalogue
from cutline.search.index import PICTURES, IndexFile, SearchIndex
from cutline.search.ranking import Filters, _any_fits, rank
from cutline.search.vectors import Vectors
from tests.helpers import picture, write

ROWS = [
    ("A B-17 over Saipan.", "1944-06-15"),
    ("Tanks cross the river at Tromsø.", "June 1944"),
    ("The river tank of the café", "3/4/1945"),
    ("An M4A1 tank, and a B17", ""),
    ("東京の戦車", "1943"),
    ("", ""),
    ("", ""),
]


def catalogue_of(folder, table):
    lines = [("image", "caption", "date")]
    for number, (caption, date) in enumerate(table):
        write(folder / f"photos/{number:03d}.jpg", picture(number))
        lines += [(f"{number:03d}.jpg", caption, date)]
    csv.writer(text := io.StringIO()).writerows(lines)
    write(folder / "photos/captions.csv", text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        return Catalogue([folder / "photos"])


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    return catalogue_of(tmp_path_factory.mktemp("catalogue"), ROWS)


def ranked(catalogue, words="", scores=None, least=None, **filters):
    held = Vectors(len(catalogue))
    if scores:
        held.put(np.arange(len(catalogue)), np.array(scores, np.float32)[:, None])
    allowed, query = Filters(**filters).allowed(catalogue), np.ones(1) if scores else None
    return rank(catalogue, held, allowed, slice(99), query, words, least)


def found(*arguments, **options):
    return [hit.row for hit in ranked(*arguments, **options).hits]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("m4a1", [3]),
        ("B17", [0, 3]),
        ("b-17s", [0, 3]),
        ("B-17", [0, 3]),
        ("tank", [1, 2, 3]),
        ("tanks in the river", [1, 2]),
        ('"river tank"', [2]),
        ("“river tank” CAFE", [2]),
        ("bombers near Saipan", [0]),
        ("Saipan's", [0]),
        ("bombers near saipan", []),
        ("tank OR ship", []),
        ("戦車", [4]),
        ("TROMSO", [1]),
        ("the", []),
    ],
)
def test_words_find_their_captions(catalogue, words, expected):
    assert found(catalogue, words) == expected


@given(
    words=st.text(st.sampled_from("ab1 \"“*^:()-+{}\0'") | st.characters(codec="utf-8"), min_size=1)
)
def test_no_text_is_taken_for_syntax(catalogue, words):
    assert set(found(catalogue, words)) <= set(range(5))


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"since": "1944-06-16"}, [1, 2]),
        ({"until": "1944-06-01"}, [1, 4]),
        ({"since": "1945-12", "until": "1945"}, [2]),  # 3/4/1945 may be either day, so it is 1945
        ({"captioned": False}, [5, 6]),
        ({"documents": ["photos"]}, list(range(7))),
    ],
)
def test_filters(catalogue, filters, expected):
    assert found(catalogue, **filters) == expected


@pytest.mark.parametrize("date", ["44", "1944-13", "1944-02-30", "3/4/1944", "6/6/44", "soon", "?"])
def test_a_bad_date_is_refused(date):
    with pytest.raises(CutlineError, match="YYYY"):
        Filters(since=date)


def test_a_date_may_be_typed_in_any_clear_way():
    assert Filters(since="6/1944", until="23-Nov-1944") == Filters((), "1944-06", "1944-11-23")


def test_captions_come_first_with_the_uncaptioned_that_look_as_likely(catalogue):
    scores = [0.6, 0.9, 0.1, 0.7, 0.5, 0.8, 0.05]
    tanks = ranked(catalogue, "tank", scores, least=0.55)
    assert [(hit.row, hit.matched) for hit in tanks.hits] == [
        (1, ["words", "model"]),
        (5, ["model"]),
        (3, ["words", "model"]),
        (2, ["words"]),
        (0, ["model"]),
        (4, []),
        (6, []),
    ]
    assert found(catalogue, "café", scores)[:2] == [2, 1]  # which the model knows nothing of
    assert not ranked(catalogue, "café", scores, least=0.95).nothing_fits
    assert ranked(catalogue, "pizza", scores, least=0.95).nothing_fits


def test_packed_vectors_rank_as_brute_force_does(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "EXACT_BYTES", 0)
    catalogue, rng = catalogue_of(tmp_path, [("a ship", "")] * 600), np.random.default_rng(0)
    values = (rng.normal(size=(600, 64)) + 2).astype(np.float32)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    stored = rng.permutation(600)
    listed = list(pictures_in(tmp_path / "photos"))
    about = [vars_of(listed[row]) for row in stored]
    SearchIndex("m", values[stored], pa.Table.from_pylist(about, PICTURES)).write(tmp_path / "i")
    held, file = Vectors(600), IndexFile(tmp_path / "i")
    held.load(file, catalogue.rows_in(file.pictures))
    allowed = np.ones(600, bool)
    for query in rng.normal(size=(5, 64)).astype(np.float32):
        pages = [
            rank(catalogue, held, allowed, slice(at, at + 150), query) for at in range(0, 600, 150)
        ]
        rows = [hit.row for page in pages for hit in page.hits]
        assert not held.is_exact and rows[:100] == np.argsort(-values @ query)[:100].tolist()
        assert sorted(rows) == list(range(600))


def vars_of(listed):
    return {
        "source": indexing.source_key(listed.source),
        "name": listed.name,
        "stamp": listed.stamp,
    }


def test_a_corpus_that_is_written_anew_has_only_its_new_pictures_encoded(tmp_path):
    asked = []

    def encode(pictures):
        for each in pictures:
            asked.append(each.name)
            yield [each], np.ones((1, 1), np.float32)

    for names in ("ab", "abc"):
        for name in names:
            write(
                tmp_path / f"photos/{name}.jpg", picture(len(names) if name == "b" else ord(name))
            )
            write(tmp_path / f"photos/{name}.txt", "A ship.")
        cutline.ingest(tmp_path / "photos", tmp_path / "corpus")
        index = indexing.kept_index(tmp_path / "index", "m", [tmp_path / "corpus"], encode)
    assert asked == ["a.jpg", "b.jpg", "b.jpg", "c.jpg"] and len(index.vectors) == 3


def test_a_kill_while_indexing_loses_only_the_last_minute(tmp_path, monkeypatch):
    def encode(pictures):
        yield [next(iter(pictures))], np.ones((1, 1), np.float32)
        raise SystemExit

    monkeypatch.setattr(indexing, "SAVE_SECONDS", -1)
    for number in range(2):
        write(tmp_path / f"photos/{number}.jpg", picture(number))
    with pytest.raises(SystemExit):
        indexing.kept_index(tmp_path / "index", "m", [tmp_path / "photos"], encode)
    assert SearchIndex.read(tmp_path / "index").pictures["name"].to_pylist() == ["0.jpg"]


def test_the_best_of_many_has_to_score_higher():
    many = np.random.default_rng(0).normal(0, 0.02, 50_000)  # whose best is near 0.085
    assert not _any_fits(many, 0.07) and _any_fits(np.append(many[:150], 0.075), 0.07)
    assert _any_fits(np.append(many, 0.12), 0.07) and _any_fits(many + 0.04, 0.07)
