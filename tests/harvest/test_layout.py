"""Pictures that a PDF builds from parts, and captions that cover several."""

import io

import pytest
from PIL import Image

import cutline
from cutline.corpus.dates import date_in
from cutline.corpus.listing import pictures_in
from cutline.harvest.pdf.text import as_printed
from tests.harvest.pages import HEIGHT, Sheet, font, issue
from tests.harvest.test_pdf import difference, pixels, read
from tests.helpers import encode, photo, rows, write

WHOLE = Image.open(io.BytesIO(photo(5, (900, 600))))


def part(*box):
    return encode(WHOLE.crop(box), "PNG")


def test_touching_tiles_are_one_picture():
    sheet = Sheet().text(50, 354, "Figure 1. A frigate at anchor.").prose(50, 420)
    for x, y in ((x, y) for x in (0, 300, 600) for y in (0, 300)):
        sheet.picture(50 + x / 2, 50 + y / 2, 150, 150, part(x, y, x + 300, y + 300))
    assert read(data := sheet.data()) == [
        ((50, 50, 500, 350), "Figure 1. A frigate at anchor.", "")
    ]
    assert difference(pixels(data), WHOLE) < 3


def test_touching_pictures_with_their_own_captions_stay_apart():
    sheet = Sheet().picture(50, 50).picture(250, 50).prose(50, 300)
    sheet.text(50, 204, "A frigate at anchor.").text(250, 204, "A tank in a field.")
    assert [caption for _, caption, _ in read(sheet.data())] == [
        "A frigate at anchor.",
        "A tank in a field.",
    ]


def test_a_picture_across_two_pages_is_whole_and_stands_on_its_captions_page():
    sheet = Sheet().picture(300, 50, 300, 300, part(0, 0, 600, 600)).prose(50, 420)
    sheet.canvas.showPage()
    sheet.picture(0, 50, 150, 300, part(600, 0, 900, 600)).prose(50, 420)
    data = sheet.text(10, 354, "A frigate at anchor.").data()
    assert read(data) == [((0, 50, 150, 350), "A frigate at anchor.", "")]
    assert difference(pixels(data), WHOLE) < 3


@pytest.mark.parametrize(
    ("second", "caption", "expected"),
    [
        (
            (260, 50),
            "Figure 3: (a) A frigate. (b) A tank.",
            ["Figure 3: A frigate.", "Figure 3: A tank."],
        ),
        ((260, 50), "Right: A tank. Left: A frigate.", ["A frigate.", "A tank."]),
        (
            (260, 50),
            "A frigate (left) and a tank (right) in 1944.",
            ["A frigate in 1944.", "a tank in 1944."],
        ),
        ((50, 225), "Above: A frigate. Below: A tank.", ["A frigate.", "A tank."]),
        (
            (50, 240),
            "Smith (left) greets Jones (right).",
            ["Smith (left) greets Jones (right).", ""],
        ),
    ],
)
def test_each_picture_gets_its_part_of_a_caption(second, caption, expected):
    sheet = Sheet().picture(50, 50).picture(*second).text(50, 204, caption).prose(50, 450)
    assert [text for _, text, _ in read(sheet.data())] == expected


def test_pictures_over_one_plain_caption_are_joined():
    caption = "Figure 3: Two views of the frigate as she lay at anchor off the point in the spring."
    sheet = Sheet().picture(50, 50).picture(260, 50).text(90, 204, caption).prose(50, 300)
    assert read(sheet.data()) == [((50, 50, 460, 200), caption, "")]


def test_a_vector_figure_is_drawn_and_a_ruled_box_is_not():
    sheet = Sheet().text(50, 204, "Figure 2. Three rings.").prose(50, 240)
    for x in (100, 150, 200):
        sheet.canvas.circle(x, HEIGHT - 150, 50, fill=1)
    for y in (500, 530, 560):
        sheet.canvas.rect(50, HEIGHT - y, 200, 30)
    ((box, caption, _),) = read(data := sheet.data())
    assert box == pytest.approx((50, 100, 250, 200), abs=2) and caption == "Figure 2. Three rings."
    assert (drawn := pixels(data)).getpixel((drawn.width // 2, drawn.height // 2)) == (0, 0, 0)


def test_an_accent_that_is_drawn_apart_joins_its_letter():
    first = Sheet().picture(50, 50).prose(50, 240).text(50, 204, "The Br")
    left = 50 + first.canvas.stringWidth("The Br")
    first.text(left + 0.8, 204, "¨").text(left, 204, "ucke at dawn.")
    assert read(first.data())[0][1] == "The Brücke at dawn."
    assert as_printed("ﬁeld of 3½ m², \uf761\uf762 \uf731") == "field of 3½ m², AB 1"


@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
def test_every_spacing_accent_joins_its_letter(is_first):
    face, captions = font("DejaVuSans"), []
    # What is drawn over or under each letter, and how far it is raised, in points.
    drawn = {
        "û": ("u", "\u02c6", 0),
        "î": ("ı", "\u02c6", 0),
        "ï": ("ı", "¨", 0),
        "č": ("c", "\u02c7", 0),
        "ǰ": ("\u0237", "\u02c7", 0),
        "É": ("E", "\xb4", 2),
        "à": ("a", "`", 0),
        "ñ": ("n", "\u02dc", 0),
        "ç": ("c", "\xb8", 0),
        "ő": ("o", "\u02dd", 0),
        "ğ": ("g", "\u02d8", 0),
        "å": ("a", "\u02da", 0),
        "ż": ("z", "\u02d9", 0),
        "ę": ("e", "\u02db", 0),
        "ā": ("a", "\u02c9", 0),
        "ê": ("e", "^", 0),
        "ạ": ("a", ".", -2),
        "ș": ("s", ",", -2),
    }
    for letter, accent, rise in drawn.values():
        sheet = Sheet().picture(50, 50).prose(50, 240).text(50, 204, "En ao", font=face)
        width = sheet.canvas.stringWidth
        left = 50 + width("En ao")
        parts = [
            (left + (width(letter) - width(accent)) / 2, 204 - rise, accent),
            (left, 204, letter),
        ]
        for part in [*(parts if is_first else parts[::-1]), (left + width(letter), 204, "t, x^2.")]:
            sheet.text(*part, font=face)
        captions.append(read(sheet.data())[0][1])
    assert captions == [f"En ao{whole}t, x^2." for whole in drawn]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("Review_01NOV2012.pdf", "2012-11-01"),
        ("a/yank 1944-06-12.pdf", "1944-06-12"),
        ("19440612.tif", "1944-06-12"),
        ("Flight, June 1944.pdf", "1944-06"),
        ("June 12, 1944.pdf", "1944-06-12"),
        ("annual-1914-18.pdf", "1914"),
        ("marines-20311.pdf", None),
    ],
)
def test_a_name_gives_a_date(path, expected):
    assert date_in(path) == expected


def test_a_pages_number_is_no_month_or_year():
    assert date_in("a/antiquary-1901-06.png", is_page=True) == "1901"
    assert date_in("1944-06/1907.png", is_page=True) == "1944-06"


def test_a_bare_picture_is_kept_for_search_alone_through_later_crawls_and_copies(tmp_path, caplog):
    bare = Sheet().picture(50, 50, data=photo(9)).picture(400, 20, 40, 40).prose(300, 400)
    write(tmp_path / "in/bare 1944-06.pdf", bare.data())
    write(tmp_path / "in/a.pdf", issue())
    write(tmp_path / "in/documents.csv", "File;Title;Date\nA.pdf;The Review;12 March 1950\n")
    cutline.scrape(tmp_path / "in", tmp_path / "c")
    assert "bare 1944-06.pdf gave no captioned picture: 1 with no caption" in caplog.text
    cutline.scrape(write(tmp_path / "b.pdf", issue("A tank.")), tmp_path / "c")
    cutline.ingest(tmp_path / "c", tmp_path / "copy")
    for corpus in (tmp_path / "c", tmp_path / "copy"):
        first, _ = rows(corpus / "captions.parquet")
        assert (first["title"], first["date"]) == ("The Review", "1950-03-12")
        (kept,) = rows(corpus / "uncaptioned/pictures.parquet")
        assert (kept["page_url"], kept["date"]) == ("bare 1944-06.pdf#page=1", "1944-06")
        assert (
            len(rows(corpus / "images")) == 1
            and len(list(pictures_in(corpus, lambda *_: True))) == 2
        )
    for date, doubt in {"03/04/1950": "day and month", "23-Nov-44": "century"}.items():
        write(tmp_path / "in/documents.csv", f"file,date\na.pdf,{date}\n")
        with pytest.raises(cutline.CutlineError, match=f"documents.csv:2: .*YYYY-MM-DD.*{doubt}"):
            cutline.scrape(tmp_path / "in", tmp_path / "c")


@pytest.mark.parametrize(("words", "kept"), [("", 1), ("www.anchors.example", 0)])
def test_an_advertisement_is_no_uncaptioned_picture(tmp_path, words, kept):
    sheet = Sheet().picture(50, 50, 400, 300).text(60, 60, words, size=20).prose(50, 420)
    file = write(tmp_path / "a.pdf", sheet.data())
    assert len(list(cutline.extract(file, uncaptioned=True))) == kept
