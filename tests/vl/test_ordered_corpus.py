"""Sequences that are cut from a corpus."""

import io
import re
from itertools import pairwise

import numpy as np
import pytest
from PIL import ExifTags, Image

import cutline
from cutline.core.errors import CutlineError
from cutline.core.settings import validate
from cutline.corpus.dates import typed_moment
from cutline.vl.ordered_corpus import write_sequences
from cutline.vl.readers.settings import OrderSettings, SequencesEntry
from tests.harvest.archives import JATS, docx, drawing, epub, paragraph, pptx, shape, tarred
from tests.harvest.pages import Sheet, figure
from tests.helpers import encode, photo, reasons, rows, write


def from_table(folder, header, cells, **settings):
    """Picture n has the caption `Shot n` and the nth cells, under a name and row that hide n."""
    names, lines = np.random.default_rng(0).permutation(len(cells)), []
    for n in np.argsort(names):
        write(folder / f"raw/{names[n]}.jpg", photo(n))
        lines.append(f"{names[n]}.jpg,Shot {n},{cells[n]}")
    write(folder / "raw/captions.csv", "\n".join([f"image,caption,{header}", *lines]))
    cutline.ingest(folder / "raw", folder / "corpus")
    return sequences_of(folder, **settings)


def sequences_of(folder, **settings):
    """The numbers in each sequence's captions, in order. By default nothing is held out."""
    chosen = validate(OrderSettings, {"length": 3, "val_share": 0, "test_share": 0} | settings)
    write_sequences(folder / "corpus", chosen, folder / "out")
    found = {}
    for row in sorted(rows(folder / "out/sequences.parquet"), key=lambda row: row["position"]):
        found.setdefault(row["sequence"], []).append(int(re.search(r"\d+", row["text"])[0]))
    return sorted(found.values())


THREES = np.arange(18).reshape(6, 3).tolist()


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("book,page", lambda n: f"Book {n // 9},{5 * (n % 9)}"),  # 5 comes before 10
        ("Sequence,Position", lambda n: f"{n // 3},{n % 3}"),
        ("Story ID,Frame No.", lambda n: f"s{n // 3},{n % 3}.5"),
        ("Volume,Issue,Page", lambda n: f"{n // 6},{n // 3 % 2},{n % 3}"),
        ("title,page", lambda n: f"Its own title {n},{n}"),
        ("clip,position", lambda n: f"c{n // 3},{('9', '0:59', '1:05')[n % 3]}"),
        ("date", lambda n: f"{n + 1} June 1944"),
        (
            "Date taken",
            lambda n: (
                f"1944-06-{1 + n // 6:02} {(9, 10, 11, 12, 1, 2)[n % 6]}:30 {'AP'[n % 6 > 2]}M"
            ),
        ),
    ],
)
def test_a_table_gives_the_order(tmp_path, header, cell):
    assert from_table(tmp_path, header, list(map(cell, range(18)))) == THREES


def test_a_pdfs_pictures_go_by_page_then_from_the_top_then_from_the_left(tmp_path):
    for issue in range(2):
        sheet = Sheet()
        for page in range(3):
            for at, (left, top) in reversed(list(enumerate([(50, 50), (330, 50), (50, 400)]))):
                n = 9 * issue + 3 * page + at
                sheet.picture(left, top, data=photo(n, (320, 240)))
                sheet.text(left, top + 154, f"Frigate number {n} lies at anchor.").prose(
                    left, top + 190, 8
                )
            sheet.canvas.showPage()
        write(tmp_path / f"raw/issue {issue}.pdf", sheet.data())
    cutline.scrape(tmp_path / "raw", tmp_path / "corpus")
    assert sequences_of(tmp_path) == THREES


def as_docx(shots):
    body = "".join(
        paragraph(drawing(name)) + paragraph(text, "Beschriftung")
        for name, (text, _) in shots.items()
    )
    return docx(body, {name: data for name, (_, data) in shots.items()})


def as_pptx(shots):
    """Each slide has three pictures, and the slides' titles recur."""
    shapes = [
        shape((3 * (at % 3), 1, 2, 2), image=n, alt=shots[n][0]) for at, n in enumerate(shots)
    ]
    slides = [
        shape((0, 0, 9, 1), f"Part {at % 2}", role="title") + "".join(shapes[at : at + 3])
        for at in range(0, len(shapes), 3)
    ]
    return pptx(slides, {name: data for name, (_, data) in shots.items()})


def as_epub(shots):
    body = "".join(figure(f"../img/{name}", text) for name, (text, _) in shots.items())
    return epub(body, {name: data for name, (_, data) in shots.items()})


def as_jats(shots):
    body = "".join(
        f'<fig><caption><p>{text}</p></caption><graphic xlink:href="{name}"/></fig>'
        for name, (text, _) in shots.items()
    )
    article = f"{JATS.partition('<body>')[0]}<body>{body}</body></article>"
    return tarred({"a.nxml": article} | {name: data for name, (_, data) in shots.items()})


@pytest.mark.parametrize(
    ("make", "suffix"),
    [(as_docx, "docx"), (as_pptx, "pptx"), (as_epub, "epub"), (as_jats, "tar.gz")],
)
def test_a_document_with_no_fixed_pages_gives_the_order_of_its_pictures(tmp_path, make, suffix):
    for first in (0, 9):
        shots = {f"{50 - n}.jpg": (f"Shot {n} at sea.", photo(n)) for n in range(first, first + 9)}
        write(tmp_path / f"raw/{first}.{suffix}", make(shots))
    cutline.scrape(tmp_path / "raw", tmp_path / "corpus")
    assert sequences_of(tmp_path) == THREES
    assert (
        len(
            {row["sequence"].rpartition(" ")[0] for row in rows(tmp_path / "out/sequences.parquet")}
        )
        == 2
    )


def test_a_cameras_clock_orders_the_photos_of_one_day(tmp_path):
    for n in range(18):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2021:05:04 09:15:{n:02}"
        picture = Image.open(io.BytesIO(photo(n)))
        write(tmp_path / f"raw/{17 - n}.jpg", encode(picture, "JPEG", exif=exif))
        write(tmp_path / f"raw/{17 - n}.txt", f"Shot {n}")
    cutline.ingest(tmp_path / "raw", tmp_path / "corpus")
    assert sequences_of(tmp_path) == THREES


@pytest.mark.parametrize(
    ("typed", "moment"),
    [
        ("2021:05:04 09:15:02", "2021-05-04T09:15:02"),
        ("2021-05-04T21:15:02.5+02:00", "2021-05-04T21:15:02.500000"),
        ("4 May 2021 12:05 a.m.", "2021-05-04T00:05:00"),
        ("4 May 2021", None),
        ("3/4/2021 10:00", None),
        ("2021-05-04 25:61", None),
    ],
)
def test_a_typed_moment(typed, moment):
    assert typed_moment(typed) == moment


def test_a_picture_whose_place_is_unclear_is_left_out_and_listed(tmp_path):
    cells = [*(f"a,{n}" for n in range(18)), "a,", "b,1", "a,17"]
    assert from_table(tmp_path, "book,page", cells)[:5] == THREES[:5]
    assert reasons(tmp_path / "out") == [
        "alone in its document",
        "no known place",
        "same place as another",
    ]


@pytest.mark.parametrize(
    ("header", "cell", "settings", "message"),
    [
        ("colour", lambda n: "red", {}, "order of the pictures is unknown"),
        ("date", lambda n: 1900 + n, {}, "exact to the day"),
        ("date", lambda n: "1944-06-06", {}, "same page or time as another"),
        ("page", lambda n: n, {"order": "time"}, "too few have a date"),
        ("shelf,page", lambda n: f"{n // 3},{n % 3}", {}, "set sequence_column.*shelf"),
        (
            "shelf,page",
            lambda n: f"{n // 3},{n}",
            {"sequence_column": "shelv"},
            "no picture has.*shelf",
        ),
        ("page", lambda n: n, {"length": 9}, "2 sequences of up to 9"),
    ],
)
def test_an_unknown_order_is_refused(tmp_path, header, cell, settings, message):
    with pytest.raises(CutlineError, match=message):
        from_table(tmp_path, header, list(map(cell, range(18))), **settings)


def test_named_fields_give_the_order(tmp_path):
    cells = [f"{n // 3},{n % 3},{-n}" for n in range(18)]
    named = {"sequence_column": "Shelf", "position_column": "Slot"}
    assert from_table(tmp_path, "shelf,slot,page", cells, **named) == THREES


def splits_by_number(folder):
    return {int(row["text"][5:]): row["split"] for row in rows(folder / "out/sequences.parquet")}


def test_no_neighbour_or_reprint_lies_in_another_split(tmp_path):
    from_table(tmp_path, "page", range(60), val_share=0.2, test_share=0.2)
    splits = splits_by_number(tmp_path)
    assert set(splits.values()) == {"train", "val", "test"} and len(splits) > 44
    assert all(splits[a] == splits[b] for a, b in pairwise(sorted(splits)) if b == a + 1)

    held_out, trained = (min(n for n in splits if splits[n] == name) for name in ("test", "train"))
    names = {row["text"]: row["image_id"] for row in rows(tmp_path / "out/sequences.parquet")}
    write(tmp_path / "raw" / names[f"Shot {trained}"], photo(held_out, quality=70))
    cutline.ingest(tmp_path / "raw", tmp_path / "corpus")
    sequences_of(tmp_path, val_share=0.2, test_share=0.2)
    assert splits.keys() - splits_by_number(tmp_path).keys() == {trained}
    prints = {row["image_id"]: row["split"] for row in rows(tmp_path / "out/fingerprints.parquet")}
    assert prints == {
        row["image_id"]: row["split"] for row in rows(tmp_path / "out/sequences.parquet")
    }


def test_many_documents_are_held_out_whole(tmp_path):
    from_table(tmp_path, "book,page", [f"{n // 4},{n}" for n in range(80)], test_share=0.25)
    splits = splits_by_number(tmp_path)
    assert [splits[n] for n in range(80)] == [splits[n - n % 4] for n in range(80)]
    assert list(splits.values()).count("test") == 20


def test_given_splits_are_kept_if_they_divide_no_document(tmp_path):
    given = ["val", "test", "train", "train", "train", "val"]
    from_table(tmp_path, "book,page,split", [f"{n // 3},{n},{given[n // 3]}" for n in range(18)])
    assert splits_by_number(tmp_path) == {n: given[n // 3] for n in range(18)}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"corpus": "c", "source": "a.csv"}, "either source or corpus"),
        ({"corpus": "c", "images": "photos"}, "images applies only with source"),
        ({"source": "a.csv", "length": 5}, "length applies only with corpus"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(entry, message):
    with pytest.raises(CutlineError, match=message):
        validate(SequencesEntry, entry)
