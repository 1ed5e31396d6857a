"""Columns and embedded metadata as fields, and captions that are composed of them."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cutline
from cutline import Query
from cutline.collection.field_values import infer_type
from cutline.corpus.readers.templates import compose
from tests.collection.plain import by_name, ingested, opened
from tests.helpers import pairs, photo, picture, rows, write

REGISTER = """File;Designation;Type;Origin;In service;Weight;Seen;Photographer;Licence
a.jpg;T-72;tank;Russia;1973;41,5;6/6/1984;Zoë Marsh;CC BY-SA 4.0
b.jpg;BMP-2;IFV;russia;1980;14,3;June 1991;;Public Domain
c.jpg;Leopard 2;tank;;1979;1.062,5;2001-03-04;A. Roe;
"""
TEMPLATE = "{Designation}, a {type} from {Origin}"


@pytest.fixture
def folder():
    for seed, name in enumerate(("a.jpg", "b.jpg", "c.jpg", "field/d.jpg")):
        write(Path("photos", name), photo(seed))
    write(Path("photos/notes.csv"), "image,Shelf\nA.JPG,007\nfield/d.jpg,12\n")
    return write(Path("photos/register.csv"), REGISTER).parent


@pytest.fixture(params=["folder", "corpus", "workspace"])
def collection(request, folder):
    if request.param == "corpus":
        cutline.ingest(folder, "corpus", caption=TEMPLATE)
    source = {"folder": folder, "corpus": "corpus"}.get(request.param)
    with opened(source or ingested("w", "../photos", caption=[TEMPLATE])) as opened_one:
        yield opened_one


def found(collection, **query):
    return "".join(Path(hit.path).stem for hit in collection.search(Query(**query)))


def test_every_picture_is_there_with_every_column(collection):
    pictures = by_name(collection)
    first = pictures["a.jpg"]
    assert len(pictures) == 4 and pictures["field/d.jpg"].fields == {"Shelf": "12"}
    assert (first.credit, first.licence, first.fields["Shelf"]) == (
        "Zoë Marsh",
        "CC BY-SA 4.0",
        "007",
    )
    types = {field.name: field.type for field in collection.fields()}
    assert {name for name in types if types[name] == "number"} == {"In service", "Weight"}
    assert len(types) == 9 and types["Seen"] == "date"


def test_fields_are_searched_and_filtered(collection):
    assert found(collection, text='"public domain"') == "b"
    for where, expected in (
        ({"origin": "RUSSIA"}, "ab"),
        ({"Origin": "Russia", "Type": "tank"}, "a"),
        ({"Type": ["IFV", "tank"]}, "abc"),
        ({"in_service": "1975..1980"}, "bc"),
        ({"In service": 1973}, "a"),
        ({"Weight": (100, None)}, "c"),
        ({"Weight": "..41.5"}, "ab"),
        ({"Seen": "1991-06-15"}, "b"),
        ({"Seen": "1985.."}, "bc"),
        ({"Origin": "' OR 1 --"}, ""),
    ):
        assert found(collection, where=where) == expected
    for where, message in (
        ({"Orign": "x"}, "did you mean 'Origin'"),
        ({"Weight": "12t"}, "holds numbers"),
        ({"Seen": "3/4/1991"}, "YYYY"),
    ):
        with pytest.raises(cutline.CutlineError, match=message):
            found(collection, where=where)


def test_numbers_are_read_as_a_spreadsheet_has_saved_them(folder):
    table = "File;Built;Weight;Crew\na.jpg;1.973;4,15E+01;about 3\nb.jpg;12.500;14,3;4\n"
    write(folder / "register.csv", table)
    with opened(folder) as collection:
        assert found(collection, where={"Built": "1900..2000"}) == "a"
        assert found(collection, where={"Built": "1.973"}) == "a"
        assert found(collection, where={"Weight": (41.001, 42)}) == "a"
        assert found(collection, where={"Weight": "14,300"}) == "b"
        with pytest.raises(cutline.CutlineError, match="neither numbers nor dates"):
            found(collection, where={"Crew": "3..4"})


def test_a_search_takes_in_what_another_program_has_indexed(folder):
    with opened(folder) as first, opened(folder) as second:
        assert len(first.search("tank")) == 4
        write(folder / "e.jpg", photo(9))
        (folder / "field/d.jpg").unlink()
        second.refresh()
        assert sorted(found(first, text="Russia")) == list("abce")


def test_only_captioned_pictures_train_on_the_composed_captions(folder):
    counts = cutline.ingest(folder, "corpus", caption=TEMPLATE)
    assert counts["uncaptioned"] == 1 and not counts["left_out"]
    assert [text for _, text in pairs(Path("corpus"))] == [
        "T-72, a tank from Russia",
        "BMP-2, a IFV from russia",
        "Leopard 2, a tank",
    ]
    assert rows("corpus/captions.parquet")[0]["credit"] == "Zoë Marsh"
    cutline.ingest("corpus", "copy")
    with opened("corpus") as first, opened("copy") as second:
        about = [[(h.id, h.caption, h.fields) for h in each.search()] for each in (first, second)]
        assert about[0] == about[1]


def test_a_table_with_no_caption_column_lists_its_columns(folder):
    (folder / "notes.csv").unlink()
    for source in (folder, folder / "register.csv"):
        with pytest.raises(cutline.CutlineError, match=r"In service.*--caption '\{Designation\}, "):
            cutline.ingest(source, "corpus")
    with pytest.raises(cutline.CutlineError, match="no column 'Country'"):
        cutline.ingest(folder, "corpus", caption="{Type} from {Country}")
    assert cutline.ingest(folder, "corpus", format="folder")["uncaptioned"] == 4


def test_columns_of_terms_make_one_caption():
    lines = [f"{n}.jpg,Model {n},{'tank' if n % 2 else 'IFV'},Russia" for n in range(12)]
    for number in range(12):
        write(Path(f"photos/{number}.jpg"), picture(number))
    write(Path("photos/t.csv"), "\n".join(["File,Designation,Type,Origin", *lines]))
    cutline.ingest("photos", "corpus", caption_column=["Designation", "Type", "Origin"])
    assert len(texts := pairs(Path("corpus"))) == 12 and texts[0][1] == "Model 0, IFV, Russia"


XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" photoshop:DateCreated="1944-06-15T10:00:00">
<dc:creator><rdf:Seq><rdf:li>Zoë Marsh</rdf:li></rdf:Seq></dc:creator>
<dc:rights><rdf:Alt><rdf:li xml:lang="x-default">CC0</rdf:li></rdf:Alt></dc:rights>
<dc:subject><rdf:Bag><rdf:li>tank</rdf:li><rdf:li>Saipan</rdf:li></rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def with_iptc(jpeg, *records):
    data = b"".join(b"\x1c\x02" + bytes([n]) + len(t).to_bytes(2) + t for n, t in records)
    block = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(data).to_bytes(4) + data
    return jpeg[:2] + b"\xff\xed" + (len(block) + 2).to_bytes(2) + block + jpeg[2:]


@pytest.mark.parametrize("in_corpus", [False, True])
def test_a_pictures_own_metadata_are_fields(in_corpus):
    exif = Image.Exif()
    exif.update({315: "Zoë Marsh".encode(), 33432: "CC0", 40094: "tank;Saipan".encode("utf-16-le")})
    exif.get_ifd(0x8769)[36867] = "1944:06:15 10:00:00"
    iptc = (
        (55, b"19440615"),
        (80, "Zoë Marsh".encode()),
        (116, b"CC0"),
        (25, b"tank"),
        (25, b"Saipan"),
    )
    write(Path("photos/exif.jpg"), picture(0, exif=exif))
    write(Path("photos/iptc.jpg"), with_iptc(picture(1), *iptc))
    write(Path("photos/xmp.jpg"), picture(2, xmp=XMP.encode()))
    write(Path("photos/sidecar.jpg"), picture(3))
    write(Path("photos/sidecar.xmp"), XMP)
    cutline.ingest("photos", "corpus")
    with opened("corpus" if in_corpus else "photos") as collection:
        hits = collection.search(Query(where={"keywords": "saipan"}, since="1944-06"))
    assert len(hits) == 4
    for hit in hits:
        assert (hit.date, hit.credit, hit.licence) == ("1944-06-15", "Zoë Marsh", "CC0")
        assert hit.fields["Keywords"] == ["tank", "Saipan"]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1,500", "12", "-3.5"], "number"),
        (["007", "012"], "text"),
        (["Tu-22 of 1962", "Mk 1944"], "text"),
        (["T-72", "T-80"], "text"),
        (["1944-06-15", "June 1945", "1946"], "date"),
    ],
)
def test_a_fields_type_is_that_of_its_values(values, kind):
    assert infer_type("x", values, [1] * len(values))[0] == kind


@given(st.lists(st.integers(-(10**8), 10**8), min_size=1, max_size=5), st.booleans())
def test_numbers_read_the_same_with_either_decimal_mark(hundredths, is_german):
    texts = [f"{each / 100:,.2f}" for each in hundredths]
    texts = [text.translate(str.maketrans(",.", ".,")) for text in texts] if is_german else texts
    assert infer_type("x", texts, [1] * len(texts)) == (
        "number",
        [(n / 100,) * 2 for n in hundredths],
    )


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("A {empty} {a} ({b}).", "A x (y)."),
        ("{a} ({empty}), from {b}.", "x, from y."),
        ("{a} ({b}) in {empty}", "x (y)"),
        ("{a} ({empty})", "x"),
        ("A {empty}.", ""),
        ("{a.__class__}", ""),
    ],
)
def test_an_empty_cell_takes_its_words_along(template, expected):
    assert compose(template, {"a": "x", "b": "y"}) == expected
