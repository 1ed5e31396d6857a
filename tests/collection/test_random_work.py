"""Random changes to files and to users' work, against a simple model of them."""

import io
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from PIL import Image, ImageEnhance

from tests.collection.plain import Colours, by_name, ingested, opened
from tests.helpers import encode, pairs, photo, write

NAMES = [f"{folder}IMG_{number}.jpg" for folder in ("", "trip/") for number in range(5)]


@dataclass(eq=False)
class Picture:
    caption: str | None  # in its sidecar
    id: str | None = None
    work: dict = field(default_factory=dict)


class World:
    """A folder, perhaps in a workspace, beside what should be true of it."""

    def __init__(self, seed, in_workspace):
        self.rng, self.in_workspace, self.model = random.Random(seed), in_workspace, Colours()
        self.root, self.has_second = Path("place-0"), False
        self.files, self.history, self.owners, self.made = {}, [], {}, 0
        for _ in range(3):
            self.add()
        write(self.root / "second/other.jpg", photo(10_000))
        self.collection = None
        self.ingest()
        self.reopen()
        self.collection.work.add_classes(["tank", "ship"])

    def path(self, name):
        return self.root / "photos" / name

    def free(self):
        return self.rng.choice([name for name in NAMES if name not in self.files] or [None])

    def any(self):
        return self.rng.choice(sorted(self.files))

    def put(self, name, data, picture):
        write(self.path(name), data)
        self.path(name).with_suffix(".txt").unlink(missing_ok=True)
        if picture.caption:
            write(self.path(name).with_suffix(".txt"), picture.caption)
        self.files[name] = picture

    def take(self, name):
        data = self.path(name).read_bytes()
        self.path(name).unlink()
        self.path(name).with_suffix(".txt").unlink(missing_ok=True)
        return data, self.files.pop(name)

    def add(self, name=None):
        if name := name or self.free():
            self.made += 1
            self.put(
                name, photo(self.made), Picture(f"Number {self.made}." if self.made % 3 else None)
            )

    def replace(self):
        self.add(self.any())

    def rename(self):
        if name := self.free():
            self.put(name, *self.take(self.any()))

    def swap(self):
        first, second = self.rng.sample(sorted(self.files), 2)
        one, other = self.take(first), self.take(second)
        self.put(first, *other)
        self.put(second, *one)

    def delete(self):
        if len(self.files) > 3:
            self.take(self.any())

    def retouch(self):
        image = Image.open(io.BytesIO(self.path(name := self.any()).read_bytes()))
        write(
            self.path(name), encode(ImageEnhance.Contrast(image).enhance(1.03), "JPEG", quality=95)
        )
        self.may_encode += 1

    def move(self):
        self.collection.close()
        self.root = self.root.rename(f"place-{self.rng.random()}")
        self.collection = None
        self.reopen()

    def add_source(self):
        self.has_second = True
        self.ingest()
        self.reopen()

    def lose_index(self):
        self.collection.close()
        shutil.rmtree("cache/cutline/indexes")
        self.collection = None
        self.reopen()

    def sources(self):
        return ["photos", "second"] if self.has_second else ["photos"]

    def ingest(self):
        if self.in_workspace:
            corpus = ingested(self.root / "w", *(f"../{name}" for name in self.sources()))
            assert pairs(corpus) == sorted(
                ("photos/" * self.has_second + name, caption)
                for name, picture in self.files.items()
                if (caption := picture.work.get("caption") or picture.caption)
                and not picture.work.get("left_out")
            )

    def reopen(self):
        if self.collection:
            self.collection.close()
        paths = ["w/data/corpora/photos"] if self.in_workspace else self.sources()
        self.collection = opened(*(self.root / path for path in paths), model=self.model)

    def change(self, key, value, act):
        picture = self.files[self.any()]
        if change := act(picture.id):
            self.history.append((change, picture, key, picture.work.get(key)))
        picture.work[key] = value

    def correct(self):
        text = f"Corrected {self.rng.random()}"
        self.change("caption", text, lambda each: self.collection.work.correct(each, text))

    def leave_out(self):
        out = self.rng.random() < 0.6
        self.change("left_out", out, lambda each: self.collection.work.leave_out(each, out))

    def mark(self):
        label = self.rng.choice(["tank", "ship"])
        self.change("class", label, lambda each: self.collection.work.mark(each, label, True))

    def select(self):
        self.change("kept", True, lambda each: self.collection.work.select("kept", [each]))

    def undo(self):
        if self.history:
            change, picture, key, before = self.history.pop()
            self.collection.work.undo(change)
            picture.work[key] = before

    may_encode = 0

    def check(self):
        self.collection.refresh()
        seen, work = by_name(self.collection), self.collection.work
        seen = {n.removeprefix("photos/"): p for n, p in seen.items() if "other" not in n}
        assert seen.keys() == self.files.keys()
        classes = {picture: label for picture, label, fits in work.marks() if fits}
        for name, picture in self.files.items():
            hit = seen[name]
            picture.id = picture.id or hit.id
            assert hit.id == picture.id and self.owners.setdefault(hit.id, picture) is picture
            assert hit.caption == (picture.work.get("caption") or picture.caption)
            assert hit.left_out == bool(picture.work.get("left_out"))
            assert classes.get(hit.id) == picture.work.get("class")
            assert (hit.id in work.selections().get("kept", [])) == bool(picture.work.get("kept"))
        shown = {hit.id for hit in self.collection.search("anything", limit=99)}
        assert {p.id for p in seen.values() if not p.left_out} == shown & {
            p.id for p in seen.values()
        }
        assert self.model.encoded <= self.made + self.may_encode + 1


ACTIONS = (
    "add replace rename swap delete retouch move add_source lose_index reopen ingest "
    "correct correct leave_out leave_out mark mark select undo undo"
).split()


@pytest.mark.parametrize("in_workspace", [False, True], ids=["folder", "workspace"])
@pytest.mark.parametrize("seed", range(6))
def test_ids_and_work_follow_the_pictures(seed, in_workspace):
    world = World(seed, in_workspace)
    world.check()
    for _ in range(60):
        print(action := world.rng.choice(ACTIONS))
        getattr(world, action)()
        world.check()
