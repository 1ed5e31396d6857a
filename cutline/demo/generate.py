"""Write the demo's data in the formats that users bring, so that the real readers read it."""

import csv
import io
import zipfile
from pathlib import Path

import numpy as np

from cutline.artifacts.folder import write_artifact
from cutline.config.tasks import DemoSettings
from cutline.demo.scenes import SHAPES, Scene

KINDS = list(SHAPES)


def generate(settings: DemoSettings, out: Path) -> None:
    """Write captioned/ (a table and a zip) and labelled.zip (a folder for each class)."""
    with write_artifact(out, "demo data") as (folder, _):
        _captioned(
            folder / "captioned", settings.captioned, np.random.default_rng([settings.seed, 0])
        )
        _labelled(
            folder / "labelled.zip", settings.labelled, np.random.default_rng([settings.seed, 1])
        )


def _captioned(folder: Path, count: int, rng: np.random.Generator) -> None:
    folder.mkdir()
    rows = [("image", "caption")]
    with zipfile.ZipFile(folder / "images.zip", "w") as archive:
        for number in range(count):
            scene, name = Scene.random(KINDS[number % len(KINDS)], rng), f"{number:06d}.jpg"
            data = _jpeg(scene, rng)
            _add(archive, name, data)
            rows += [(name, text) for text in scene.captions(3, rng)]
        # Three flaws of real collections, for the report to show.
        _add(archive, "cut-short.jpg", data[: len(data) // 2])
        rows += [("cut-short.jpg", "A download that broke off."), ("lost.jpg", "Gone."), (name, "")]
    with (folder / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def _labelled(path: Path, count: int, rng: np.random.Generator) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(count):
            kind, split = KINDS[number % len(KINDS)], "train" if number < count // 2 else "val"
            _add(archive, f"{split}/{kind}/{number:06d}.jpg", _jpeg(Scene.random(kind, rng), rng))


def _jpeg(scene: Scene, rng: np.random.Generator) -> bytes:
    buffer = io.BytesIO()
    scene.draw(rng).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def _add(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    archive.writestr(zipfile.ZipInfo(name), data)  # with a fixed date, so the hash is stable
