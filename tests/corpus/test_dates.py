from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutline import ingest
from cutline.corpus.dates import typed_date
from tests.helpers import rows, write, write_pictures


@pytest.mark.parametrize(
    ("expected", "cells"),
    [
        (
            "1944-06-15",
            ["15/06/1944", "6/15/1944", "15.6.1944", "1944/6/15", "16238", "15 June 1944"],
        ),
        ("1944-06-05", ["1944-06-05 00:00:00", "1944-6-5", "1944.06.05", "June 5, 1944"]),
        ("1944-06", ["1944-06", "1944/6", "Jun 1944"]),
        ("1944-06-06", ["6/6/1944", "6th June 1944", "Tuesday, June 6th, 1944", "6 juin 1944"]),
        ("1944-06-06", ["6.VI.1944", "1944年6月6日", "19440606", "1944:06:06 06:30:00"]),
        ("1944-06-06", ["1944-06-06T06:30:00+02:00", "6/6/1944 6:30 AM", "6 de junio de 1944"]),
        ("1944-06", ["6/1944", "1944-06-00", "194406"]),
        ("1944", ["1944", "about 1944", "c. 1944", "1944.0"]),
        (None, ["unknown", "n.d.", "", "0000-00-00"]),
    ],
)
def test_a_clear_date_is_read(expected, cells):
    assert list(map(typed_date, cells)) == [(expected, "")] * len(cells)


@pytest.mark.parametrize(
    ("cell", "expected", "doubt"),
    [
        ("6/6/44", "1944-06-06", "century"),
        ("23-Nov-44", "1944-11-23", "century"),
        ("Nov-44", "1944-11", "century"),
        ("44-11-23", "1944-11-23", "century"),
        ("3/4/44", "1944", "century is not given, and its day and month"),
        ("23-Nov-05", None, "century"),
        ("3/4/1944", "1944", "day and month"),
        ("31/02/1944", "1944", "only part"),
        ("summer 1944", "1944", "only part"),
        ("1944-45", "1944", "only part"),
        ("D-Day", None, "does not read as a date"),
    ],
)
def test_an_unclear_date_says_what_is_unclear(cell, expected, doubt):
    assert typed_date(cell).date == expected and doubt in typed_date(cell).doubt


@given(
    st.dates(date(1840, 1, 1), date(2030, 1, 1)),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y", "%Y%m%d", "%a %d %b %Y"]),
)
def test_a_date_is_right_or_in_doubt(day, spelling):
    read = typed_date(day.strftime(spelling))
    assert read.date == day.isoformat() or read.doubt
    assert not read.doubt or "%y" in spelling or (day.day <= 12 and "/" in spelling)


@given(st.text("0123456789/-. :Tmay²٣", max_size=20))
def test_no_text_with_a_number_is_dropped_in_silence(cell):
    assert any(typed_date(cell)) or not set(cell) & set("123456789")


def test_ingest_names_the_dates_that_are_unclear(tmp_path, caplog):
    dates = ["6/6/44", "23-Nov-44", "1/2/03", "1944-06-12"]
    folder = write_pictures(tmp_path / "in", *(f"{n}.jpg" for n in range(4)))
    table = "".join(f"{n}.jpg,A tank,{typed}\n" for n, typed in enumerate(dates))
    ingest(write(folder / "t.csv", "image,caption,date\n" + table), tmp_path / "c")
    kept = [row["date"] for row in rows(tmp_path / "c/captions.parquet")]
    assert kept == ["1944-06-06", "1944-11-23", None, "1944-06-12"]
    assert "t.csv:2: the date '6/6/44' is kept as 1944-06-06: its century" in caplog.text
    assert "(1 more like it)" in caplog.text
    assert "t.csv:4: the date '1/2/03' is not kept: its century" in caplog.text
