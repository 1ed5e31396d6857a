import io
from collections import Counter

import numpy as np
import pypdfium2 as pdfium
import pytest
from PIL import Image

from cutline.harvest.figures import BadDocumentError
from cutline.harvest.pdf.pictures import open_pdf
from cutline.harvest.pdf.text import join_lines
from cutline.harvest.scans.scanner import Scanner
from tests.harvest.pages import HEIGHT, Sheet, issue
from tests.helpers import encode, photo


def read(data):
    with open_pdf(data, Scanner()) as pdf:
        return [
            (tuple(map(round, p.box)), p.figure.caption, p.figure.credit) for p in pdf.pictures()
        ]


def pixels(data):
    with open_pdf(data, Scanner()) as pdf:
        return Image.open(io.BytesIO(pdf.pixels(next(pdf.pictures())))).convert("RGB")


def difference(first, second):
    return np.abs(np.asarray(first.resize(second.size), float) - np.asarray(second, float)).mean()


def test_each_column_keeps_its_own_caption_and_a_bare_picture_gets_none():
    sheet = Sheet().picture(50, 50).picture(300, 50).picture(300, 450)
    sheet.text(50, 204, "The frigate after its mod-", "ernisation. (Navy photo)")
    sheet.text(300, 204, "A patrol boat with an anti-", "ship missile.")
    sheet.prose(50, 240).prose(300, 240).prose(300, 606, lines=8)
    assert read(sheet.data()) == [
        ((50, 50, 250, 200), "The frigate after its modernisation.", "Navy photo"),
        ((300, 50, 500, 200), "A patrol boat with an anti-ship missile.", ""),
        ((300, 450, 500, 600), "", ""),
    ]


@pytest.mark.parametrize(
    "place", [(50, 88), (258, 200), (60, 230)], ids=["above", "beside", "over"]
)
def test_a_caption_need_not_stand_below(place):
    words = "The frigate lies at anchor off the point."
    assert read(Sheet().picture(50, 100).text(*place, words).prose(50, 400).data())[0][1] == words


def test_stacked_pictures_take_the_captions_under_them():
    sheet = Sheet().picture(50, 50).text(50, 204, "The first of two.").picture(50, 216)
    data = sheet.text(50, 370, "The second of two.").prose(300, 50).data()
    assert [caption for _, caption, _ in read(data)] == ["The first of two.", "The second of two."]


def test_captions_above_stacked_pictures_are_not_shifted():
    sheet = Sheet().prose(300, 50)
    for n in range(3):
        sheet.text(50, 50 + 182 * n, f"Figure {n}: A ship.").picture(50, 64 + 182 * n)
    assert [each[1] for each in read(sheet.data())] == [f"Figure {n}: A ship." for n in range(3)]


def test_in_one_font_a_line_right_under_a_picture_is_its_caption():
    sheet = Sheet().picture(50, 50).text(50, 204, "A tug.", font="Times-Roman", size=10)
    assert read(sheet.prose(50, 240).data())[0][1] == "A tug."


def test_a_heading_under_a_picture_is_no_caption():
    sheet = Sheet().picture(50, 50).text(50, 208, "Trials resume", font="Helvetica-Bold", size=16)
    assert read(sheet.prose(50, 230).data())[0][1] == ""


def test_a_caption_in_two_columns_is_read_across_them():
    sheet = Sheet().picture(50, 50, 450).text(50, 204, "The squadron sails", "in line ahead")
    data = sheet.text(290, 204, "past the point.").prose(50, 260).data()
    assert read(data)[0][1] == "The squadron sails in line ahead past the point."


def test_the_pixels_are_the_visible_part_with_no_text_over_them():
    sheet, source = Sheet(), photo(3, (400, 300))
    sheet.canvas.saveState()
    path = sheet.canvas.beginPath()
    path.rect(50, HEIGHT - 200, 100, 150)
    sheet.canvas.clipPath(path, stroke=0)
    sheet.picture(50, 50, data=source).canvas.restoreState()
    data = sheet.text(50, 100, "WORDS", font="Helvetica-Bold", size=40).data()
    assert read(data)[0][0] == (50, 50, 150, 200)
    assert pixels(data).size == (200, 300)
    assert difference(pixels(data), Image.open(io.BytesIO(source)).crop((0, 0, 200, 300))) < 3


def test_strips_are_one_picture():
    whole, sheet = Image.open(io.BytesIO(photo(1, (200, 150)))), Sheet()
    for top in (0, 50, 100):
        sheet.picture(50, 50 + top, 200, 50, encode(whole.crop((0, top, 200, top + 50)), "PNG"))
    data = sheet.text(50, 204, "In three strips.").data()
    assert read(data) == [((50, 50, 250, 200), "In three strips.", "")]
    assert difference(pixels(data), whole) < 3


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_a_page_inside_a_form_on_a_turned_sheet_reads_the_same(turn):
    upright, document = pdfium.PdfDocument(issue()), pdfium.PdfDocument.new()
    form = upright.page_as_xobject(0, document).as_pageobject()
    shift = {0: (0, 0), 90: (800, 0), 180: (600, 800), 270: (0, 600)}[turn]
    form.transform(pdfium.PdfMatrix().rotate(turn, ccw=True).translate(*shift))
    sheet = document.new_page(*((800, 600) if turn % 180 else (600, 800)))
    sheet.insert_obj(form)
    sheet.gen_content()
    sheet.set_rotation(turn)
    document.save(buffer := io.BytesIO())
    assert read(buffer.getvalue()) == [((50, 50, 250, 200), "A frigate at anchor.", "")]
    assert difference(pixels(buffer.getvalue()), Image.open(io.BytesIO(photo(100)))) < 4


@pytest.mark.parametrize(
    ("lines", "known", "joined"),
    [
        (["a subma-", "rine dives"], [], "a submarine dives"),
        (["an F-", "16 lands"], [], "an F-16 lands"),
        (["the Anglo-", "French force"], [], "the Anglo-French force"),
        (["a sea-", "going tug"], ["sea-going"], "a sea-going tug"),
        (
            ["a surface-to-", "air missile, nuclear-", "powered"],
            [],
            "a surface-to-air missile, nuclear-powered",
        ),
        (["at dusk -", "or dawn"], [], "at dusk - or dawn"),
    ],
)
def test_broken_words_are_joined(lines, known, joined):
    assert join_lines(lines, Counter(known)) == joined


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (issue()[:300], "damaged"),
        (Sheet(encrypt="key").prose(50, 50).data(), "needs a password"),
    ],
    ids=["cut short", "locked"],
)
def test_a_pdf_that_cannot_be_read_says_why(data, message):
    with pytest.raises(BadDocumentError, match=message):
        read(data)
