"""Write the demo's data in the formats that users bring, so that the real readers read it."""

import csv
import json
import zipfile
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cutline.core.folders import write_artifact
from cutline.demo import tasks
from cutline.demo.events import stories
from cutline.demo.magazine import Photo, names_table, write_magazine
from cutline.demo.scenes import SHAPES, Scene, jpeg
from cutline.demo.settings import DemoSettings
from cutline.pictures.decode import to_stored_jpeg

KINDS = list(SHAPES)
REPRINTS = 5


def generate(settings: DemoSettings, out: Path) -> None:
    """Write captioned/ and labelled.zip, and each of the other sets that is wanted."""
    with write_artifact(out, "demo data") as (folder, _):
        _captioned(
            folder / "captioned", settings.captioned, np.random.default_rng([settings.seed, 0])
        )
        scored = _labelled(
            folder / "labelled.zip", settings.labelled, np.random.default_rng([settings.seed, 1])
        )
        if settings.magazine:
            _magazine(folder, settings.magazine, scored, np.random.default_rng([settings.seed, 2]))
        if settings.stories:
            _write_table(
                folder / "stories.csv",
                stories(settings.stories, np.random.default_rng([settings.seed, 3])),
            )
        _tasks(settings, folder)


def _tasks(settings: DemoSettings, folder: Path) -> None:
    rngs = [np.random.default_rng([settings.seed, stream]) for stream in (4, 5, 6)]
    if settings.questions:
        rows: list[tuple[object, ...]] = []
        _write_zip(folder / "vqa/images.zip", tasks.questions(settings.questions, rows, rngs[0]))
        _write_table(folder / "vqa/questions.csv", rows)
    if settings.choices:
        records: dict[str, list[Any]] = {}
        _write_zip(folder / "vcr/vcr1images.zip", tasks.choices(settings.choices, records, rngs[1]))
        for split, split_records in records.items():
            lines = "".join(json.dumps(record) + "\n" for record in split_records)
            (folder / f"vcr/{split}.jsonl").write_bytes(lines.encode())
    if settings.clips:
        records = {}
        _write_zip(folder / "clips/vcr1images.zip", tasks.clips(settings.clips, records, rngs[2]))
        for split, split_records in records.items():
            (folder / f"clips/{split}_annots.json").write_bytes(json.dumps(split_records).encode())


def _write_zip(path: Path, files: tasks.Files) -> None:
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files:
            _add(archive, name, data)


def _captioned(folder: Path, count: int, rng: np.random.Generator) -> None:
    folder.mkdir()
    rows = [("image", "caption")]
    with zipfile.ZipFile(folder / "images.zip", "w") as archive:
        for number in range(count):
            scene, name = Scene.random(KINDS[number % len(KINDS)], rng), f"{number:06d}.jpg"
            data = jpeg(scene.draw(rng))
            _add(archive, name, data)
            rows += [(name, text) for text in scene.captions(3, rng)]
        # Three flaws of real collections, for the report to show.
        _add(archive, "cut-short.jpg", data[: len(data) // 2])
        rows += [("cut-short.jpg", "A download that broke off."), ("lost.jpg", "Gone."), (name, "")]
    _write_table(folder / "pairs.csv", rows)


def _write_table(path: Path, rows: Sequence[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def _labelled(path: Path, count: int, rng: np.random.Generator) -> list[tuple[Scene, bytes]]:
    """Write the labelled set, and return its last few pictures, which are in the val split."""
    last: deque[tuple[Scene, bytes]] = deque(maxlen=REPRINTS)
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(count):
            kind, split = KINDS[number % len(KINDS)], "train" if number < count // 2 else "val"
            scene = Scene.random(kind, rng)
            last.append((scene, jpeg(scene.draw(rng))))
            _add(archive, f"{split}/{kind}/{number:06d}.jpg", last[-1][1])
    return list(last)


def _magazine(
    folder: Path, count: int, scored: list[tuple[Scene, bytes]], rng: np.random.Generator
) -> None:
    """Write the magazine, with duplicates for the pipeline to detect.

    It repeats a few of its pictures, and a few val pictures of the labelled set.
    """
    scenes = [Scene.random(KINDS[number % len(KINDS)], rng) for number in range(count)]
    drawn = [(scene, jpeg(scene.draw(rng))) for scene in scenes]
    drawn += [
        (scene, to_stored_jpeg(data, 80, 80, 70)[0]) for scene, data in drawn[:REPRINTS] + scored
    ]
    write_magazine(folder / "magazine", [Photo.of(scene, data, rng) for scene, data in drawn])
    (folder / "names.csv").write_bytes(names_table().encode())


def _add(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    archive.writestr(zipfile.ZipInfo(name), data)  # with a fixed date, so the hash is stable
