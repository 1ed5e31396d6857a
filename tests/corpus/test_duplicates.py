import io
import zipfile
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from scipy.sparse.csgraph import connected_components

import cutline
from cutline.cleaning.leaks import drop_leaks
from cutline.cleaning.settings import LeakSettings
from cutline.corpus.artifact import Corpus
from cutline.corpus.ingest import ingest_labelled
from cutline.corpus.settings import LabelledSettings
from cutline.pictures.fingerprint import HASH_RADIUS, SIZE, are_alike, fingerprint, hashes
from cutline.pictures.near_duplicates import duplicate_groups, first_matches
from tests.helpers import encode, photo, rows, splits, write


def reprint(data, change=lambda image: image.reduce(2)):
    return encode(change(Image.open(io.BytesIO(data))), "JPEG", quality=60)


def prints(*pictures):
    return np.frombuffer(b"".join(map(fingerprint, pictures)), np.uint8).reshape(-1, SIZE)


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image.reduce(2),
        lambda image: image.convert("L"),
        lambda image: ImageEnhance.Brightness(image).enhance(1.15),
        lambda image: ImageOps.colorize(image.convert("L"), "#201000", "#fff0d0"),
        lambda image: image.crop((2, 1, 158, 119)),
        lambda image: image.crop((8, 6, 152, 114)),
        lambda image: image.crop((16, 12, 144, 108)),
        ImageOps.mirror,
        lambda image: ImageOps.mirror(image.crop((16, 0, 155, 110))),
    ],
    ids=["halved", "grey", "brighter", "sepia", "trimmed", "5%", "10%", "mirrored", "both"],
)
def test_a_reprint_matches_its_original_and_no_other_picture(change):
    originals = [photo(seed) for seed in range(30)]
    matches = first_matches(
        prints(*(reprint(data, change) for data in originals)), prints(*originals)
    )
    assert matches.tolist() == list(range(30))


def test_a_picture_matches_its_own_crop_among_the_known():
    crop = reprint(photo(1), lambda image: image.crop((16, 12, 144, 108)))
    assert first_matches(prints(photo(1), photo(2)), prints(photo(3), crop)).tolist() == [1, -1]


def test_one_outline_in_other_colours_is_another_picture():
    def drawn(sky, ground, left):
        image = Image.new("RGB", (128, 128), sky)
        ImageDraw.Draw(image).rectangle((0, 80, 128, 128), ground)
        ImageDraw.Draw(image).regular_polygon((left, 64, 25), 3, fill="black")
        return encode(image, "JPEG")

    groups = duplicate_groups(
        prints(drawn("#78aad7", "#c8a064", 64), drawn("#c896c8", "#64be5a", 60))
    )
    assert groups[0] != groups[1]


@pytest.mark.parametrize("name", ["ww2photos", "flickr8k"])
def test_real_reprints_are_joined_and_real_photos_are_not(real_data, name):
    rng = np.random.default_rng(0)

    def change(image):
        sides = tuple((rng.uniform(0, 0.1, 4) * np.tile(image.size, 2)).astype(int))
        return ImageOps.crop(ImageOps.mirror(image) if rng.random() < 0.5 else image, sides)

    with zipfile.ZipFile(real_data / name / "images.zip") as archive:
        photos = [archive.read(each) for each in archive.namelist() if each.endswith(".jpg")][:1000]
    groups = duplicate_groups(prints(*photos, *(reprint(data, change) for data in photos[:200])))
    assert np.mean(groups[:200] == groups[1000:]) >= 0.95
    assert np.mean(np.bincount(groups[:1000])[groups[:1000]] > 1) < 0.01


def test_blank_pictures_match_only_exact_copies():
    red, blue = (encode(Image.new("RGB", (40, 40), colour), "JPEG") for colour in ("red", "blue"))
    first, second, third = duplicate_groups(prints(red, blue, red))
    assert first == third != second


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 12))
def test_the_index_finds_what_comparing_all_pairs_does(seed, count):
    rng = np.random.default_rng(seed)
    sides = (tuple(rng.integers(0, 22, 4)) for _ in range(count))  # up to and past the limit
    table = prints(
        *(reprint(photo(rng.integers(3)), partial(ImageOps.crop, border=s)) for s in sides)
    )
    flips = hashes(table, every_view=True)[:, :, None] ^ hashes(table, every_view=False)[:, 0]
    first, views, second = np.nonzero(np.bitwise_count(flips) <= HASH_RADIUS)
    matched, alike = are_alike(table[first], views, table[second]), np.zeros((count, count), bool)
    alike[first[matched], second[matched]] = alike[second[matched], first[matched]] = True
    firsts = [row.argmax() if row.any() else -1 for row in alike[:, : count // 2]]
    assert first_matches(table, table[: count // 2]).tolist() == firsts
    expected, groups = connected_components(alike)[1], duplicate_groups(table)
    assert ((groups[:, None] == groups) <= (expected[:, None] == expected)).all()


def corpus_of(folder, pictures, given=None, **options):
    for name, data in pictures.items():
        write(folder / "raw" / name, data)
    lines = "".join(f"{name},Words,{(given or {}).get(name, '')}\n" for name in pictures)
    counts = cutline.ingest(
        write(folder / "raw/t.csv", f"image,caption,split\n{lines}"), folder / "c", **options
    )
    return folder / "c", counts


def test_reprints_share_a_split_whatever_their_order(tmp_path):
    pictures = {
        f"{n}{kind}.jpg": make(photo(n))
        for n in range(20)
        for kind, make in (("", bytes), ("r", reprint))
    }
    shares = {"val_share": 0.3, "test_share": 0.3}
    corpus, counts = corpus_of(tmp_path / "a", pictures, **shares)
    placed = splits(corpus)
    assert all(placed[f"{n}.jpg"] == placed[f"{n}r.jpg"] for n in range(20))
    assert (
        counts["images"]
        == counts["rows"]
        == {s: list(placed.values()).count(s) for s in counts["rows"]}
    )
    assert (
        splits(corpus_of(tmp_path / "b", dict(reversed(pictures.items())), **shares)[0]) == placed
    )
    apart = splits(corpus_of(tmp_path / "c", pictures, group_duplicates=False, **shares)[0])
    assert any(apart[f"{n}.jpg"] != apart[f"{n}r.jpg"] for n in range(20))


def test_a_given_split_stays_and_draws_its_reprints(tmp_path):
    pictures = {
        "a.jpg": photo(1),
        "b.jpg": reprint(photo(1)),
        "c.jpg": photo(2),
        "d.jpg": reprint(photo(2)),
    }
    corpus, _ = corpus_of(tmp_path, pictures, {"b.jpg": "val", "c.jpg": "train", "d.jpg": "test"})
    assert splits(corpus) == {"a.jpg": "val", "b.jpg": "val", "c.jpg": "train", "d.jpg": "test"}
    assert Corpus.read(corpus).facts["duplicates"]["across_splits"] == 1


def test_scored_pictures_are_left_out_of_training_by_id_and_by_hash(tmp_path):
    scored = {"named.jpg": (1, "test"), "v.jpg": (2, "val"), "free.jpg": (3, "train")}
    for name, (seed, _) in scored.items():
        write(tmp_path / "set" / name, photo(seed))
    table = "image,label,split\n" + "".join(
        f"{name},x,{split}\n" for name, (_, split) in scored.items()
    )
    ingest_labelled(
        LabelledSettings(source=[str(write(tmp_path / "set/l.csv", table))]), tmp_path / "l"
    )
    pictures = {"named.jpg": photo(7), "copy.jpg": reprint(photo(2)), "free.jpg": photo(3)}
    pictures |= {"own.jpg": photo(8), "held.jpg": reprint(photo(8))}
    corpus = Corpus.read(
        corpus_of(tmp_path, pictures, dict.fromkeys(pictures, "train") | {"held.jpg": "val"})[0]
    )

    drop_leaks(corpus, {"labelled.set": tmp_path / "l"}, LeakSettings(), tmp_path / "out")
    assert splits(tmp_path / "out") == {"free.jpg": "train", "held.jpg": "val"}
    assert {
        row["source"]: (row["reason"], row["detail"])
        for row in rows(tmp_path / "out/rejects.parquet")
    } == {
        "named.jpg": ("same id as a val or test picture", "named.jpg, in test of labelled.set"),
        "copy.jpg": ("near-duplicate of a val or test picture", "v.jpg, in val of labelled.set"),
        "own.jpg": ("near-duplicate of a val or test picture", "held.jpg, in val of this corpus"),
    }
    drop_leaks(
        corpus, {"labelled.set": tmp_path / "l"}, LeakSettings(by_id=False), tmp_path / "out"
    )
    assert "named.jpg" in splits(tmp_path / "out")


@pytest.mark.parametrize(("related", "expected"), [(False, 0), (True, 20)])
def test_file_names_count_only_between_sets_of_the_same_pictures(tmp_path, related, expected):
    names = [f"{n:04d}.jpg" for n in range(60)]
    for seed, name in enumerate(names):
        cropped = Image.open(io.BytesIO(photo(seed))).crop((20, 0, 140, 120))
        write(tmp_path / "set" / name, encode(cropped, "JPEG") if related else photo(seed + 100))
    lines = (f"{name},x,{'train' if n % 3 else 'test'}\n" for n, name in enumerate(names))
    table = write(tmp_path / "set/l.csv", "image,label,split\n" + "".join(lines))
    ingest_labelled(LabelledSettings(source=[str(table)]), tmp_path / "l")
    pictures = {name: photo(seed) for seed, name in enumerate(names)}
    corpus = Corpus.read(corpus_of(tmp_path, pictures, dict.fromkeys(names, "train"))[0])
    drop_leaks(corpus, {"labelled.set": tmp_path / "l"}, LeakSettings(), tmp_path / "out")
    assert len(rows(tmp_path / "out/rejects.parquet")) == expected
