import io
import json
import struct
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, PngImagePlugin

from cutline import CutlineError, ingest
from tests.helpers import (
    pairs,
    picture,
    reasons,
    splits,
    uncaptioned,
    write,
    write_pictures,
    zipped,
)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_text_files_beside_pictures_in_a_folder_or_zip(source, out, tmp_path):
    write_pictures(source, "a.jpg", "val/B.JPG", "c.jpg", "d.jpg", ".hidden.jpg", "__MACOSX/a.jpg")
    write(source / "a.txt", "\ufeffone\r\n\r\ntwo\r\n")
    write(source / "val/b.TXT", "three".encode("utf-16"))
    write(source / "c.jpg.txt", "four")
    write(source / "orphan.txt", "five")
    write(source / "README.txt", "not a caption")
    for path in (source, zipped(source, tmp_path / "in.zip")):
        ingest(path, out)
        expected = [("a.jpg", "one"), ("a.jpg", "two"), ("c.jpg", "four"), ("val/B.JPG", "three")]
        assert pairs(out) == expected
        assert reasons(out) == ["file not used", "missing image"] and uncaptioned(out) == ["d.jpg"]
        assert splits(out)["val/B.JPG"] == "val"


def with_iptc(jpeg, caption):
    record = b"\x1c\x02\x78" + struct.pack(">H", len(caption)) + caption
    block = b"Photoshop 3.0\x008BIM\x04\x04\x00\x00" + struct.pack(">I", len(record)) + record
    return jpeg[:2] + b"\xff\xed" + struct.pack(">H", len(block) + 2) + block + jpeg[2:]


def exif(tag, value):
    tags = Image.Exif()
    tags[tag] = value
    return tags


XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"
 xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:RDF>
 <rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:description><rdf:Alt>
 <rdf:li xml:lang="de">Panzer</rdf:li><rdf:li xml:lang="x-default">tank &amp; café</rdf:li>
 </rdf:Alt></dc:description></rdf:Description></rdf:RDF></x:xmpmeta>"""


def test_embedded_captions(source, out):
    chunk = PngImagePlugin.PngInfo()
    chunk.add_itxt("XML:com.adobe.xmp", XMP)
    files = {
        "exif.jpg": picture(exif=exif(270, "née".encode())),
        "explorer.jpg": picture(exif=exif(40091, "typed\0".encode("utf-16-le"))),
        "iptc.jpg": with_iptc(picture(exif=exif(270, "loses")), "né".encode("cp1252")),
        "xmp.jpg": with_iptc(picture(xmp=XMP.encode()), b"loses"),
        "xmp.png": picture(format="PNG", pnginfo=chunk),
        "xmp.webp": picture(format="WEBP", xmp=XMP.encode()),
        "camera.jpg": picture(exif=exif(270, "OLYMPUS DIGITAL CAMERA   "), xmp=b"<broken"),
    }
    for name, data in files.items():
        write(source / name, data)
    ingest(source, out)
    assert [text for _, text in pairs(out)] == ["née", "typed", "né", *["tank & café"] * 3]
    assert uncaptioned(out) == ["camera.jpg"]


def test_imagefolder(source, out):
    write_pictures(source, "train/1.png", "validation/1.png")
    write(source / "train/metadata.jsonl", '{"file_name": "1.png", "text": "tram"}\n')
    write(source / "validation/metadata.csv", "file_name,caption\n1.png,bus\n")
    ingest(source, out)
    assert pairs(out) == [("train/1.png", "tram"), ("validation/1.png", "bus")]
    assert splits(out) == {"train/1.png": "train", "validation/1.png": "val"}


def test_splits_are_kept_however_the_folders_are_given(source, out):
    write_pictures(source, "train/1.png", "test/1.png")
    table = write(source / "all.csv", "image,caption\ntrain/1.png,x\ntest/1.png,y")
    folders = [source / "train", source / "test"]
    for folder in folders:
        write(folder / "metadata.csv", "file_name,text\n1.png,x")
    metadata = [folder / "metadata.csv" for folder in folders]
    for given, images in ((table, ()), (folders, ()), (metadata, ()), (source, source)):
        ingest(given, out, images=images)
        assert splits(out) == {"train/1.png": "train", "test/1.png": "test"}


def test_namesakes_in_several_sources_stay_apart(source, out):
    for seed, year in enumerate(("2023", "2024")):
        write(source / year / "photos/1.jpg", picture(seed))
        write(source / year / "photos/1.txt", year)
        write_tar(source / year / "00000.tar", {"0.jpg": picture(seed), "0.txt": year.encode()})
    ingest(sorted(source.glob("*/photos")), out)
    assert pairs(out) == [("photos-2/1.jpg", "2024"), ("photos/1.jpg", "2023")]
    ingest(sorted(source.glob("*/*.tar")), out)
    assert pairs(out) == [("2023/00000.tar/0.jpg", "2023"), ("2024/00000.tar/0.jpg", "2024")]


def test_coco_joins_on_ids_and_takes_splits_from_file_names(source, out):
    for name in ("train2017", "val2017"):
        write_pictures(source / name, "7.jpg", "8.jpg")
        document = {
            "images": [{"id": 7, "file_name": "7.jpg"}, {"id": 8, "file_name": "8.jpg"}],
            "annotations": [{"image_id": i, "caption": f" {name} {i}\n"} for i in (8, 7, 9)],
        }
        write(source / f"annotations/captions_{name}.json", json.dumps(document))
    ingest(source, out)
    assert pairs(out) == [
        (f"{name}/{i}.jpg", f"{name} {i}") for name in ("train2017", "val2017") for i in (7, 8)
    ]
    assert splits(out)["val2017/7.jpg"] == "val"
    assert reasons(out) == ["missing image"] * 2
    expected = pairs(out)
    ingest(sorted(source.glob("annotations/*")), out, images=sorted(source.glob("*2017")))
    assert pairs(out) == expected

    (source / "train2017/8.jpg").unlink()
    ingest(source, out)
    assert pairs(out) == expected[:1] + expected[2:]

    write(source / "annotations/captions_val2014.json", "{}")
    with pytest.raises(CutlineError, match=r"could be any of .*captions_val2014"):
        ingest(source, out)
    boxes = {"images": [], "annotations": [{"image_id": 7, "bbox": []}]}
    with pytest.raises(CutlineError, match="lacks 'caption'"):
        ingest(write(source / "instances.json", json.dumps(boxes)), out)


def test_karpathy(source, out):
    write_pictures(source, "val2014/a.jpg", "val2014/b.jpg")
    images = [
        {"filepath": "val2014", "filename": name, "split": split, "sentences": [sentence]}
        for name, split, sentence in (
            ("a.jpg", "restval", {"raw": "A kite."}),
            ("b.jpg", "test", {"tokens": ["a", "dog"]}),
        )
    ]
    ingest(write(source / "dataset_coco.json", json.dumps({"images": images})), out)
    assert pairs(out) == [("val2014/a.jpg", "A kite."), ("val2014/b.jpg", "a dog")]
    assert list(splits(out).values()) == ["train", "test"]


def test_flickr_tokens(source, out):
    write_pictures(source / "Flicker8k_Dataset", "a.jpg", "b.jpg")
    text = 'a.jpg#0\t"Go" #1 sign .\r\nb.jpg#0\tA dog .\r\n\r\nb.jpg.1#0\tNo picture .\r\n'
    write(source / "Flickr8k.token.txt", text)
    write(source / "Flickr8k.lemma.token.txt", "a.jpg#0\tnot this one")
    write(source / "Flickr_8k.devImages.txt", "a.jpg\r\n")
    for path in (source, source / "Flickr8k.token.txt"):
        ingest(path, out)
        assert [text for _, text in pairs(out)] == ['"Go" #1 sign .', "A dog ."]
        assert list(splits(out).values()) == ["val", "train"]
        assert reasons(out) == ["file not used"] * (path == source) + ["missing image"]
    ingest(write(source / "saved.token.txt", 'a.jpg#0\t"The ""Victory"" at sea"'), out)
    assert [text for _, text in pairs(out)] == ['The "Victory" at sea']


DOWNLOADS = [
    {"key": "000", "url": "u", "caption": "a boat", "status": "success"},
    {"key": "001", "url": "u", "caption": "gone", "status": "failed_to_download"},
    {"key": "002", "url": "u", "caption": "a car", "status": "success"},
]


@pytest.mark.parametrize("layout", ["files", "webdataset", "parquet"])
def test_img2dataset(source, out, layout):
    members = {}
    for number, row in enumerate(DOWNLOADS[::2]):
        members[f"{row['key']}.jpg"] = picture(number)
        members[f"{row['key']}.json"] = json.dumps(row).encode()
        members[f"{row['key']}.txt"] = row["caption"].encode()
    table = pa.Table.from_pylist(DOWNLOADS)
    if layout == "parquet":
        table = table.append_column("jpg", [[picture(0), None, picture(1)]])
    elif layout == "files":
        for name, data in members.items():
            write(source / "00000" / name, data)
    else:
        write_tar(source / "00000.tar", members)
    pq.write_table(table, source / "00000.parquet")
    write(source / "00000_stats.json", '{"count": 3}')
    ingest(source, out)
    assert [text for _, text in pairs(out)] == ["a boat", "a car"]
    assert "/002" in pairs(out)[1][0]
    assert reasons(out) == ["missing image"]


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


@pytest.mark.parametrize(("member", "offset"), [("3.txt", 100), ("3.txt", 0), ("3.txt", 514)])
def test_a_tar_cut_short_keeps_its_first_samples(source, out, member, offset):
    members = {}
    for number in range(4):
        members |= {f"{number}.txt": b"words", f"{number}.jpg": picture(number, (200, 200))}
    tar = write_tar(source / "a.tar", members)
    with tarfile.open(tar) as archive:
        end = archive.getmember(member).offset + offset
    ingest(write(tar, tar.read_bytes()[:end]), out)
    assert len(pairs(out)) == 3
    assert reasons(out) == ["damaged archive"]


def test_hugging_face_parquet_with_repeated_names(source, out):
    for seed, split in enumerate(["train", "test"]):
        row = {"image": {"bytes": picture(seed), "path": "0.jpg"}, "text": split}
        (source / "data").mkdir(exist_ok=True)
        pq.write_table(pa.Table.from_pylist([row]), source / f"data/{split}-00000-of-00001.parquet")
    ingest(source, out)
    assert sorted(splits(out).values()) == ["test", "train"]


def test_a_corpus_with_only_the_required_columns(source, out):
    image = {"image_id": "x", "image": picture(), "width": 40, "height": 32}
    (source / "images").mkdir()
    pq.write_table(pa.Table.from_pylist([image]), source / "images/a.parquet")
    row = {"id": "1", "image_id": "x", "text": "words", "split": "test"}
    pq.write_table(pa.Table.from_pylist([row]), source / "captions.parquet")
    ingest(source, out)
    assert (pairs(out), splits(out)) == ([("x", "words")], {"x": "test"})


def test_an_earlier_corpus_inside_the_source_is_not_read(source):
    write(write_pictures(source, "a.jpg") / "pairs.csv", "image,caption\na.jpg,x")
    assert ingest(source, source / "corpus") == ingest(source, source / "corpus")


def test_a_folder_with_a_table_for_each_split(source, out):
    write_pictures(source / "pics", "a.jpg", "b.jpg")
    write(source / "train.csv", "image,caption\na.jpg,x")
    write(source / "dev.csv", "image,caption\nb.jpg,y")
    write(source / "prices.csv", "item,cost\nfilm,3")
    ingest(source, out)
    assert splits(out) == {"pics/a.jpg": "train", "pics/b.jpg": "val"}


@pytest.mark.parametrize("suffix", [".zip", ".xlsx", ".parquet", ".json", ".tar", ".docx", ".csv"])
def test_a_file_that_is_not_what_it_says_gets_a_message(source, out, suffix):
    with pytest.raises(CutlineError, match=f"bad\\{suffix}"):
        ingest(write(source / f"bad{suffix}", picture()), out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("path", "images", "captions", "rejected"),
    [
        ("ucm/dataset.json", [1680, 210, 210], 10_500, {}),
        ("flickr8k", [3000, 250, 500], 18_750, {"missing image": 5}),
        ("coco", [50, 51, 0], 505, {}),
    ],
)
def test_public_data_sets_give_their_known_counts(real_data, out, path, images, captions, rejected):
    counts = ingest(real_data / path, out)
    assert list(counts["images"].values()) == images
    assert (sum(counts["rows"].values()), counts["rejected"]) == (captions, rejected)
