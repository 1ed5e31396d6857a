"""Captions in right-to-left scripts, against Chromium's PDFs and a bidi library."""

import unicodedata

import pytest
from bidi import get_display
from hypothesis import given
from hypothesis import strategies as st

from cutline.harvest.pdf.right_to_left import in_reading_order
from tests.harvest.pages import Sheet, font
from tests.harvest.test_pdf import read
from tests.helpers import photo, write

HEBREW = "אוניית מלחמה עוגנת בנמל חיפה בשנת 1948."
CAPTIONS = [
    HEBREW,
    "איור 3: המשחתת (INS Eilat) בנמל חיפה, 21 באוקטובר 1967, "
    "לפני צאתה אל הים הפתוח [צילום ישן] עם 45% מהצוות.",
    "מטוס F-16 Fighting Falcon בבסיס, 1980-1985.",
    "سفينة حربية في ميناء الإسكندرية عام 1956 (لا تزال راسية) قرب طائرة F-16 والله أعلم.",
    "سَفِينَةٌ حَرْبِيَّةٌ فِي المِينَاءِ ١٩٥٦",
    "ناو جنگی در بندرعباس، سال ۱۳۵۷ که به دریا رفت.",
    "ܐܠܦܐ ܕܩܪܒܐ ܒܠܡܐܢܐ 12 ܝܘܡܝܢ",
    "ހަނގުރާމައިގެ ބޯޓު މާލޭގެ ބަނދަރުގައި",
    "The destroyer אילת מלחמה (1967) at anchor in Haifa.",
]


def test_captions_that_chromium_prints_come_in_reading_order(chromium, tmp_path):
    from playwright.sync_api import sync_playwright

    font("NotoSansSyriac-Regular")
    write(tmp_path / "p.jpg", photo(1, (400, 300)))
    pages = (
        '<div style="break-before: page; width: 300px"><img src="p.jpg" width="300">'
        f'<div dir="auto" style="font: 9pt Liberation Serif, DejaVu Sans">{caption}</div></div>'
        for caption in CAPTIONS
    )
    html = write(tmp_path / "a.html", '<meta charset="utf-8">' + "".join(pages))
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.goto(html.as_uri())
        printed = tab.pdf()
    expected = [unicodedata.normalize("NFC", caption) for caption in CAPTIONS]
    assert [caption for _, caption, _ in read(printed)] == expected


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ([get_display(HEBREW)], HEBREW),
        (["(הפיח) למנב הינוא", ".1948 תנשב"], "אוניה בנמל (חיפה) בשנת 1948."),
        # Presentation forms, with the ligature of lam and alef.
        (["1956 \ufee1\ufefc\ufeb3 \ufe94\ufee8\ufef4\ufed4\ufeb3"], "سفينة سلام 1956"),
    ],
)
def test_glyphs_that_are_drawn_from_the_left_come_in_reading_order(seen, expected):
    sheet = Sheet().picture(50, 50).text(50, 204, *seen, font=font("DejaVuSans")).prose(50, 260)
    assert read(sheet.data())[0][1] == expected


def test_a_caption_in_two_columns_starts_at_the_right():
    sheet, face = Sheet().picture(50, 50, 450).prose(50, 260), font("DejaVuSans")
    sheet.text(290, 204, get_display("אוניית מלחמה עוגנת"), font=face)
    sheet.text(50, 204, get_display("בנמל חיפה"), font=face)
    assert read(sheet.data())[0][1] == "אוניית מלחמה עוגנת בנמל חיפה"


@given(st.data(), st.sampled_from(["אבגדהו", "سفينةح", "ܐܠܦܩ", "ހނގރ"]))
def test_the_bidi_algorithm_is_undone(data, letters):
    word = st.text(letters, min_size=1, max_size=6)
    insert = st.sampled_from(["1948", "3.5", "45%", "1980-85", "F-16", "USS Iowa", "Boeing 747"])
    stop = st.sampled_from(["", ",", ".", ":"])
    phrases = data.draw(st.lists(st.tuples(insert | word, stop, word), max_size=5))
    text = data.draw(word) + "".join(f" {first}{mark} {last}" for first, mark, last in phrases)
    assert in_reading_order([get_display(text)]) == [text]
