import csv
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutline import CutlineError, ingest
from cutline.corpus.readers.quoting import split_lines
from tests.helpers import pairs, picture, reasons, rows, splits, write, write_pictures, zipped

ONE, TWO = "A café; tank, “left”", 'The 12" gun'
EXPECTED = [("a.jpg", ONE), ("b.jpg", TWO)]
CLEAN = f'image,caption\na.jpg,"{ONE}"\nb.jpg,"The 12"" gun"\n'


@pytest.fixture
def read(tmp_path):
    write_pictures(tmp_path / "in", "a.jpg", "b.jpg")

    def go(contents=None, name="pairs.csv", **settings):
        if contents is not None:
            write(tmp_path / "in" / name, contents)
        ingest(tmp_path / "in" / name, tmp_path / "out", **settings)
        return pairs(tmp_path / "out")

    return go


SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "semicolons": f'Image;CAPTION\na.jpg;"{ONE}"\nb.jpg;{TWO}\n',
    "tabs": f"File Name\tText\na.jpg\t{ONE}\nb.jpg\t{TWO}",
    "pipes": f"image_name| comment_number| comment\na.jpg| 0| {ONE}\nb.jpg| 0| {TWO}\n",
    "title": "Photo list, March\n\nImage\n,\n" + CLEAN,
    "separator hint": f'sep=;\nimage;caption;;\na.jpg;"{ONE}";;\n;;;\nb.jpg;{TWO};;\n;;;\n',
    "margin": f',,\n,image,caption\n,a.jpg,"{ONE}"\n,b.jpg,{TWO}\n',
    "unquoted commas": f"image,caption\na.jpg,{ONE}\nb.jpg,{TWO}\n",
    "spaces": f' image , caption \n a.jpg , "{ONE}"\nb.jpg,  {TWO}  \n',
    "line break": CLEAN.replace("café; ", "café;\n"),
    "repeated header": CLEAN.replace("b.jpg", "image,caption\nb.jpg"),
    "more columns": f'id,caption,title,path\n1,"{ONE}",x,a.jpg\n2,{TWO},y,b.jpg\n',
    "details above": "Name:,Spring export,Description:,scans\n" + CLEAN,
    "qualified": f'Photo,Title,Caption ID,Caption (EN)\na.jpg,x,1,"{ONE}"\nb.jpg,y,2,{TWO}\n',
    "typed paths": CLEAN.replace("a.jpg", ".\\A.JPG").replace("b.jpg", "b"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, tmp_path, name):
    assert read(SAVED[name]) == EXPECTED
    assert reasons(tmp_path / "out") == []


def test_json_lines_and_json_and_parquet(read, tmp_path):
    items = [{"Image": image, "Caption": text} for image, text in EXPECTED]
    assert read("\n\n".join(map(json.dumps, items)), "pairs.jsonl") == EXPECTED
    assert read(json.dumps(items), "pairs.json") == EXPECTED
    pq.write_table(pa.Table.from_pylist(items), tmp_path / "in/pairs.parquet")
    assert read(name="pairs.parquet") == EXPECTED


def test_a_workbook_is_read_from_the_sheet_with_the_columns(read, tmp_path):
    write(tmp_path / "in/12.jpg", picture(5))
    book = openpyxl.Workbook()
    book.active.append(["Notes on this list"])
    sheet = book.create_sheet("Photos")
    for row in (
        ["Spring issue"],
        [],
        ["IMAGE", "Caption"],
        EXPECTED[0],
        [],
        [12.0, 1944],
        ["b.jpg", "#N/A"],
    ):
        sheet.append(row)
    book.save(tmp_path / "in/pairs.xlsx")
    expected = [("12.jpg", "1944"), EXPECTED[0]]
    assert read(name="pairs.xlsx") == expected

    book.copy_worksheet(sheet)
    book.save(tmp_path / "in/pairs.xlsx")
    with pytest.raises(CutlineError, match=r"Photos, Photos Copy; set sheet"):
        read(name="pairs.xlsx")
    assert read(name="pairs.xlsx", sheet="Photos") == expected


def test_several_captions_in_a_list_or_numbered_columns(read):
    expected = [("a.jpg", "one"), ("a.jpg", "two")]
    assert read('{"image": "a.jpg", "captions": ["one", "two"]}', "pairs.jsonl") == expected
    assert read("image,caption_1,caption_2,caption_3\na.jpg,one,two,\n") == expected
    assert read("image\tcaption\na.jpg\t['one', 'two']\n") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("image,caption,text\na.jpg,x,y", "any of caption, text; .*caption_column"),
        ("photo,file,caption\na.jpg,b.jpg,y", "any of photo, file; .*image_column"),
        ("Report\nimage;blurb;year\na.jpg;x;1", "columns are: image, blurb, year. Set caption_col"),
        ("a.jpg,a tank\nb.jpg,a gun", "add a header row"),
        ("", "found no image column"),
    ],
)
def test_unclear_columns_are_listed_with_the_setting(read, text, expected):
    with pytest.raises(CutlineError, match=expected):
        read(text)


def test_named_columns_settle_it(read):
    text = "ref,caption,text\na.jpg,x,y"
    assert read(text, image_column="REF", caption_column="text") == [("a.jpg", "y")]
    with pytest.raises(CutlineError, match="no column 'blurb'"):
        read(text, image_column="ref", caption_column="blurb")


def test_another_encoding_can_be_named(read):
    assert read("image,caption\na.jpg,танк".encode("cp1251"), encoding="cp1251")[0][1] == "танк"
    with pytest.raises(CutlineError, match="is not in utf-8"):
        read(encoding="utf-8")


def test_a_stray_quote_swallows_no_rows(read):
    text = 'image\tcaption\na.jpg\t"Big Bertha" fires\nb.jpg\t"never closed\na.jpg\tlast\n'
    assert [text for _, text in read(text)] == ['"Big Bertha" fires', "last", '"never closed']
    assert len(read('image,caption\na.jpg,"Big Ben\nb.jpg,a dog\nb.jpg,a pipe of 12"\n')) == 3


def test_a_malformed_row_is_a_reject_with_its_line(read, tmp_path):
    assert len(read("image,caption,split\na.jpg,x,train\nb.jpg,y,z,train\n")) == 1
    assert rows(tmp_path / "out/rejects.parquet")[0]["source"] == "pairs.csv:3"
    assert len(read('{"image": "a.jpg", "text": "x"}\n{"image": \n', "pairs.jsonl")) == 1
    assert reasons(tmp_path / "out") == ["malformed row"]


def test_given_splits_are_kept_under_their_usual_names(read, tmp_path):
    read("image,caption,Split\na.jpg,x,Validation\na.jpg,y,\nb.jpg,x,TEST\nb.jpg,y,train\n")
    assert splits(tmp_path / "out") == {"a.jpg": "val", "b.jpg": "test"}
    assert reasons(tmp_path / "out") == ["split conflict"]
    with pytest.raises(CutlineError, match=r"(?s)'fold1' is not train.*keep_splits"):
        read("image,caption,split\na.jpg,x,fold1\n")
    assert len(read(keep_splits=False)) == 1


def test_pictures_are_found_by_any_reasonable_path(tmp_path):
    photos = write_pictures(tmp_path / "photos", "2019/a.jpg", "2020/a.jpg", "2020/e\u0301.jpg")
    write(tmp_path / "private.jpg", picture())
    resolved = [
        "2019/a.jpg",
        "photos/2019/a.jpg",
        "../photos/2019/a.jpg",
        r"C:\old\photos\2019\a.jpg",
    ]
    resolved += [photos / "2019/a.jpg", "\u00e9.jpg"]
    lost = ["a.jpg", "2021/a.jpg", "../private.jpg", tmp_path / "private.jpg", "http://localhost/a"]
    lines = "".join(f"{name},x\n" for name in resolved + lost)
    table = write(tmp_path / "lists/pairs.csv", "image,caption\n" + lines)
    for images in (photos, zipped(photos, tmp_path / "photos.zip")):
        ingest(table, tmp_path / "out", images=images)
        paths = [path for path, _ in pairs(tmp_path / "out")]
        assert paths == ["2019/a.jpg"] * 5 + ["2020/e\u0301.jpg"]
        faults = [reason for reason in reasons(tmp_path / "out") if reason != "file not used"]
        assert faults == ["ambiguous image"] + ["missing image"] * 4
        assert str(tmp_path) not in str(rows(tmp_path / "out/rejects.parquet"))


CELL = st.text(st.sampled_from('ab ,;\t"\n'), max_size=6).map(lambda text: "x" + text)


@given(st.lists(st.lists(CELL, min_size=1, max_size=4), max_size=5), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(table, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(table)
    lines = text.getvalue().splitlines(keepends=True)
    assert [cells for _, cells in split_lines(lines, separator)] == table


def test_a_table_named_captions_wins_over_others_beside_it(tmp_path):
    write_pictures(tmp_path / "in", "a.jpg")
    write(tmp_path / "in/Captions.csv", "image,caption\na.jpg,a frigate")
    write(tmp_path / "in/all_sources.csv", "image,file,alt\na.jpg,old/7.jpg,a grey shape")
    ingest(tmp_path / "in", tmp_path / "out")
    assert pairs(tmp_path / "out") == [("a.jpg", "a frigate")]
    write(tmp_path / "in/captions_2.csv", "image,caption\na.jpg,a ship")
    with pytest.raises(CutlineError, match="could be any of"):
        ingest(tmp_path / "in", tmp_path / "out")
