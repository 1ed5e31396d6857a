"""Ordinary input that must give the right pairs under default settings."""

import csv
import io
import json
import unicodedata
import zipfile
from xml.sax.saxutils import quoteattr

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cutline
from cutline import CutlineError, ingest
from cutline.corpus.readers.decoding import IN_FILES, BadTextError, decode_text
from cutline.corpus.readers.quoting import split_lines
from tests.corpus.test_formats import XMP, write_tar
from tests.helpers import (
    pairs,
    picture,
    reasons,
    rows,
    run,
    splits,
    uncaptioned,
    write,
    write_pictures,
)


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in"


@pytest.fixture
def read(source, tmp_path):
    def go(table=None, name="t.csv", **settings):
        ingest(
            source if table is None else write(source / name, table), tmp_path / "out", **settings
        )
        return pairs(tmp_path / "out")

    return go


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("It’s the “Victory” — at sea", "cp1252"),
        ("It’s the “Victory” — at sea", "mac_roman"),
        ("Brücke über den Rhein", "mac_roman"),
        ("Très belle forêt à Noël", "cp1252"),
        ("Czołg na ulicy Łodzi", "cp1250"),
        ("Танк на улице", "cp1251"),
        ("戦車が道を進む", "cp932"),
        ("坦克在街道上", "gb18030"),
        ("A tank", "utf-16-le"),
        ("A \x1b[31mtank\x07", "ascii"),
    ],
)
def test_text_is_read_as_it_was_typed(text, encoding):
    table = f"image,caption\nb.jpg,a tank on the road\na.jpg,{text}"
    assert decode_text(table.encode(encoding), None, IN_FILES)[0] == table


@given(st.text(st.characters(codec="utf-8", min_codepoint=32, exclude_characters="\ufeff")))
def test_utf_8_is_never_taken_for_anything_else(text):
    assert decode_text(text.encode(), None, IN_FILES)[0] == text


def test_one_stray_byte_is_named_by_its_line(real_data):
    text = (real_data / "ww2photos/captions.csv").read_text("utf-8")
    for head in (text, "image,caption\na.jpg,Okinawa’s\n"):
        with pytest.raises(BadTextError, match=f"line {head.count(chr(10)) + 1} .* 0x92"):
            decode_text(head.encode() + b"b.jpg,it\x92s", None, IN_FILES)
    saved = text.encode("mac_roman", "replace")
    assert decode_text(saved, None, IN_FILES)[0] == saved.decode("mac_roman")


def test_the_column_that_names_files_wins_over_row_numbers(read, source):
    write_pictures(source, "1.jpg", "2.jpg", "small/1.jpg", "small/2.jpg")
    expected = [("1.jpg", "one"), ("2.jpg", "two")]
    assert read("id,Datei,caption\n1,2.jpg,two\n2,1.jpg,one") == expected
    assert read("Datei,Klein,caption\n2.jpg,small/2.jpg,two\n1.jpg,small/1.jpg,one") == expected
    items = [{"id": n, "Datei": f"{3 - n}.jpg", "caption": ("two", "one")[n - 1]} for n in (1, 2)]
    assert read(json.dumps(items), "t.json") == expected
    exiftool = "SourceFile,FileName,Description\n./1.jpg,1.jpg,one\n./2.jpg,2.jpg,two"
    assert read(exiftool) == expected
    for header in ("Bild,Datei", "image,Datei"):
        with pytest.raises(CutlineError, match=header.replace(",", ", ") + "; they name different"):
            read(f"{header},caption\n1.jpg,2.jpg,two\n2.jpg,1.jpg,one")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (
            'id,caption\n1,"Victory at sea\n2,A tank\n3,A gun of 5"',
            ['"Victory at sea', "A tank", 'A gun of 5"'],
        ),
        (
            'caption,image\n"Victory,1.jpg\nA tank,2.jpg\nOf 5",3.jpg',
            ['"Victory', "A tank", 'Of 5"'],
        ),
        ('image,caption\n1.jpg,"As in, 2.jpg\nbut later"', ["As in, 2.jpg but later"]),
        ('image,caption\n1.jpg,"Later\nas in, 2.jpg\nand so"', ["Later as in, 2.jpg and so"]),
        ('caption,image\n"As in, 2.jpg\nbut later",1.jpg', ["As in, 2.jpg but later"]),
        ('id,caption\n1,"The landing\n1944, Normandy"', ["The landing 1944, Normandy"]),
        ('image,caption\n1.jpg,"The \\"Victory\\", at sea"', ['The "Victory", at sea']),
        (
            'image,caption\n1.jpg,"A gun of 5\\", at sea"\n2.jpg,"a \\\\ b"',
            ['A gun of 5", at sea', "a \\ b"],
        ),
        ('image,caption\n1.jpg,"In C:\\"\n2.jpg,"a \\\\ b"', ["In C:\\", "a \\\\ b"]),
    ],
)
def test_quotes_pair_up_as_their_writer_meant(read, source, table, expected):
    write_pictures(source, "1.jpg", "2.jpg", "3.jpg")
    assert [text for _, text in read(table)] == expected


@given(st.lists(st.tuples(*[st.text('ab ,"\\', max_size=6)] * 2), min_size=1, max_size=4))
def test_backslash_escapes_are_read_back(table):
    table = [["image", "caption"], *(["x" + a, 'say "no", ' + b] for a, b in table)]
    text = io.StringIO()
    options = {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL}
    csv.writer(text, lineterminator="\n", **options).writerows(table)
    assert [cells for _, cells in split_lines(text.getvalue().splitlines(True), ",")] == table


def test_marks_for_a_missing_value_are_no_captions(read, source, tmp_path):
    write_pictures(source, "a.jpg")
    cells = ["#N/A", "NA", "NULL", "nan", "Nan"]
    table = "image,caption\n" + "".join(f"a.jpg,{cell}\n" for cell in cells)
    assert read(table, max_reject_share=1.0) == [("a.jpg", "Nan")]
    assert not reasons(tmp_path / "out")
    assert read(table, max_reject_share=1.0, keep_uncaptioned=False) == [("a.jpg", "Nan")]
    assert reasons(tmp_path / "out") == ["empty caption"] * 4


def test_names_as_programs_change_them_are_found_if_one_file_fits(read, source, tmp_path):
    write_pictures(source, "007.jpg", "08.jpg", "008.jpg", "a.jpg", "my a.jpg", "2019/b.jpg")
    resolved = [
        "7",
        "7.0",
        r"C:\Users\me\a.jpg",
        (source / "my a.jpg").as_uri(),
        "file:///C:/x/my%20a.jpg",
    ]
    lost = ["8", r"C:\Users\you\a.jpg", r"C:\2021\b.jpg"]
    table = "image,caption\n" + "".join(f"{name},x\n" for name in resolved + lost)
    assert [path for path, _ in read(table)] == ["007.jpg"] * 2 + ["a.jpg"] + ["my a.jpg"] * 2
    assert reasons(tmp_path / "out") == ["ambiguous image"] * 2 + ["missing image"]


def test_control_characters_are_shown_as_text(source, tmp_path):
    write(write_pictures(source, "a.jpg") / "t.csv", "image,caption\na.jpg,x\n\x1b[2Jb\x07.jpg,y")
    said = run("cutline", "ingest", source, "--out", tmp_path / "out").stderr
    assert r"\x1b[2Jb\x07.jpg" in said and "\x1b" not in said


@pytest.mark.parametrize(
    ("name", "encoding"), [("Brücke", "cp437"), ("Bru\u0308cke", "utf-8"), ("Крейсер", "cp866")]
)
def test_unmarked_names_in_a_zip(tmp_path, name, encoding):
    stored = name.encode(encoding)
    with zipfile.ZipFile(archive := tmp_path / "a.zip", "w") as zipped:
        zipped.writestr("Q" * len(stored) + ".jpg", picture())
        zipped.writestr("t.csv", f"image,caption\n{unicodedata.normalize('NFC', name)}.jpg,x")
    write(archive, archive.read_bytes().replace(b"Q" * len(stored) + b".jpg", stored + b".jpg"))
    ingest(archive, tmp_path / "out")
    assert pairs(tmp_path / "out") == [(f"{name}.jpg", "x")]


def test_every_file_is_used_or_accounted_for_but_not_a_systems_own(read, source, tmp_path):
    theirs = [
        "@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg",
        "#recycle/b.jpg",
        "$RECYCLE.BIN/c.jpg",
        "Thumbs.db",
    ]
    write_pictures(
        source, "Bru\u0308cke.jpg", "x.jpg", "y.jpg", "z.jpg", "z(1).jpg", "raw.dng", *theirs
    )
    write(source / "BRÜCKE.txt", "one")
    write(source / "BRÜCKE.caption", "two")
    write(source / "x.xmp", XMP)
    write(source / "raw.txt", "of the raw file")
    for name, text in {
        "y.jpg.supplemental-metadata": "y",
        "z.jpg.suppl": "z",
        "z.jpg.suppl(1)": "z1",
    }.items():
        write(source / f"{name}.json", json.dumps({"title": "no", "description": text}))
    assert [text for _, text in read()] == ["one", "two", "tank & café", "y", "z1", "z"]
    left = {(row["source"], row["reason"]) for row in rows(tmp_path / "out/rejects.parquet")}
    assert left == {("raw.dng", "file not used"), ("raw.txt", "file not used")}


def test_pictures_that_a_folders_table_leaves_out_are_kept_or_listed(read, source, tmp_path):
    write(write_pictures(source, "a.jpg", "b.jpg") / "t.csv", "image,caption\na.jpg,x")
    assert len(read()) == 1 and uncaptioned(tmp_path / "out") == ["b.jpg"]
    assert len(read(keep_uncaptioned=False)) == 1
    assert [row["source"] for row in rows(tmp_path / "out/rejects.parquet")] == ["b.jpg"]


def test_what_phones_write_is_no_caption(read, source):
    kept = ["A tank", "Saipan"]
    for number, text in enumerate(
        [*kept, "_cuva", "hdr", "smart", "HELLOMOTO", "qrf_2", "Acme Camera"]
    ):
        tags = Image.Exif()
        tags[270], tags[271] = text, "ACME"
        write(source / f"{number}.jpg", picture(number, exif=tags))
    assert [text for _, text in read(max_reject_share=1.0)] == kept


@pytest.mark.parametrize("place", ["exif", "xmp"])
def test_a_cameras_default_description_is_no_caption(read, source, place):
    kept = [
        *("A digital camera", "My beautiful picture of Rome", "Soldier with a Kodak camera"),
        *("THE FIRST DIGITAL CAMERA", "Kodak camera, 1912", "Pictures at an exhibition", "Concord"),
        "Created with care by the crew",
    ]
    defaults = [
        *("MEDION DIGITAL CAMERA", "My beautiful picture", "KODAK Digital Still Camera"),
        *("OLYMPUS DIGITAL CAMERA         ", "SONY DSC", "SAMSUNG CSC", "GE DIGITAL CAMERA"),
        *("ZORKI DIGITAL CAMERA", "<KENOX S630  / Samsung S630>", "Exif JPEG", "Digital image"),
        *("Processed with VSCO with c1 preset", "LEAD Technologies Inc. V1.01", "IMG 0042"),
        *("Maker:S,Date:2017-9-20,Ver:6,Lens:Kan03", "DCIM\\100GOPRO", "5MP Digital Camera"),
    ]
    for number, text in enumerate([*kept, *defaults]):
        tags = Image.Exif()
        tags[270] = text
        packet = (
            f'<a xmlns:dc="http://purl.org/dc/elements/1.1/" dc:description={quoteattr(text)}/>'
        )
        stored = tags if place == "exif" else packet.encode()
        write(source / f"{number:02}.jpg", picture(number, **{place: stored}))
    assert [text for _, text in read(max_reject_share=1.0)] == kept


def test_a_tars_samples_are_joined_by_key_in_any_order(source, tmp_path):
    names = ["./0.depth.png", "./1.jpg", "./0.input.jpg", "./a.v1.jpg", "./a.v2.jpg"]
    members = {name: picture(seed) for seed, name in enumerate(names)}
    members |= {"./a.v2.txt": b"v2", "./1.en.txt": b"one", "./0.txt": b"zero", "./a.v1.txt": b"v1"}
    ingest(write_tar(tmp_path / "a.tar", members), tmp_path / "out")
    assert [(path.removeprefix("a.tar/"), text) for path, text in pairs(tmp_path / "out")] == [
        *(("0.input.jpg", "zero"), ("1.jpg", "one"), ("a.v1.jpg", "v1"), ("a.v2.jpg", "v2"))
    ]
    assert reasons(tmp_path / "out") == ["file not used"]


def test_parquet_with_bytes_and_file_names(tmp_path):
    row = {"filename": "a.jpg", "image": picture(), "caption": "x"}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "a.parquet")
    assert sum(ingest(tmp_path / "a.parquet", tmp_path / "out")["rows"].values()) == 1


@pytest.mark.parametrize(
    ("names", "tested"),
    [
        (["missile/test/a.jpg"], 0),
        (["missile/test/a.jpg", "missile/launch/a.jpg"], 0),
        (["test/a.jpg", "parade/a.jpg"], 0),
        (["set/test/a.jpg", "set/train/a.jpg"], 1),
        (["tank/test/a.jpg", "tank/train/a.jpg", "gun/test/a.jpg", "gun/train/a.jpg"], 2),
    ],
)
def test_a_folder_names_a_split_only_among_splits(read, source, tmp_path, names, tested):
    write_pictures(source, *names)
    for name in names:
        write((source / name).with_suffix(".txt"), "x")
    for table in (None, "image,caption\n" + "".join(f"{name},x\n" for name in names)):
        read(table, test_share=0.0, val_share=0.0)
        assert list(splits(tmp_path / "out").values()).count("test") == tested


def test_a_users_folders_beside_the_output_stay_and_a_half_replaced_one_returns(
    read, source, tmp_path
):
    write_pictures(source, "a.jpg")
    mine = [write(tmp_path / f".out.{ending}/notes.txt", "mine") for ending in ("old", "partial")]
    expected = read("image,caption\na.jpg,x")
    (tmp_path / "out").rename(tmp_path / ".out.cutline-old")
    with pytest.raises(CutlineError):
        read("image,caption\ngone.jpg,x")
    assert pairs(tmp_path / "out") == expected and all(file.exists() for file in mine)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_editing_embedded_captions_moves_no_picture(read, source, tmp_path, format):
    runs = []
    for text in ("A frigat at sea", "A frigate at sea, in 1944"):
        tags = Image.Exif()
        tags[270] = text
        for seed in range(20):
            write(source / f"{seed}.{format}", picture(seed, format=format, exif=tags))
        assert {caption for _, caption in read(val_share=0.3, test_share=0.3)} == {text}
        runs.append(splits(tmp_path / "out"))
    assert runs[0] == runs[1] and len(set(runs[0].values())) == 3


def test_pictures_that_no_row_names_are_kept_whatever_the_format(tmp_path):
    def unused(source, **settings):
        cutline.ingest(source, tmp_path / "c", **settings)
        assert not reasons(tmp_path / "c")
        return set(uncaptioned(tmp_path / "c"))

    flickr = write_pictures(tmp_path / "flickr", "a.jpg", "b.jpg")
    write(flickr / "x.token.txt", "a.jpg#0\tA tank\n")
    write(flickr / "Flickr_8k.trainImages.txt", "a.jpg\n")
    assert unused(flickr) == {"b.jpg"}
    table = write(tmp_path / "t.csv", "image,caption\nb.jpg,A ship\n")
    assert unused(table, images=flickr) == {"a.jpg"}
