"""Synthetic data for the downstream tasks. In none of it does the text alone give the answer."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from cutline.demo.scenes import COLOURS, GROUNDS, SHAPES, SIZE, Scene, jpeg, pick

Files = Iterator[tuple[str, bytes]]  # for a zip
_QUESTIONS = {
    "colour": "What colour is the vehicle?",
    "kind": "What is in the picture?",
    "ground": "Where was the picture taken?",
    "sky": "What time of day is it?",
}
_WHERE = [["by", "the", ground] for ground in GROUNDS] + [["in", "the", "snow"]]


def _scene(rng: np.random.Generator) -> Scene:
    return Scene.random(pick(list(SHAPES), rng), rng)


def _split(number: int, count: int) -> str:
    return "train" if number < 0.8 * count else "val"


def questions(count: int, rows: list[tuple[object, ...]], rng: np.random.Generator) -> Files:
    """Yield the pictures for VQA, and append their questions to the table `rows`."""
    rows.append(("image", "question", "answer", "split"))
    for number in range(count):
        scene, name, split = _scene(rng), f"view{number}.jpg", _split(number, count)
        rows += [(name, text, getattr(scene, key), split) for key, text in _QUESTIONS.items()]
        yield name, jpeg(scene.draw(rng))


def choices(count: int, records: dict[str, list[Any]], rng: np.random.Generator) -> Files:
    """Yield the files of VCR's vcr1images folder, and add its records to `records` by split.

    Two scenes stand side by side, and which of them a tag names is drawn at random.
    """
    for number in range(count):
        scenes, split = [_scene(rng), _scene(rng)], _split(number, count)
        sides, image = rng.permutation(2).tolist(), Image.new("RGB", (2 * SIZE, SIZE))
        for scene, side in zip(scenes, sides, strict=True):
            image.paste(scene.draw(rng), (side * SIZE, 0))
        stem, objects = f"movieclips_Synthetic/scene{number}@0", ["vehicle", "vehicle"]
        boxes = [[side * SIZE, 0, (side + 1) * SIZE, SIZE, 1.0] for side in sides]
        metadata = {"names": objects, "boxes": boxes, "segms": [[], []]}
        yield f"vcr1images/{stem}.jpg", jpeg(image)
        sizes = {"width": image.width, "height": image.height}
        yield f"vcr1images/{stem}.json", json.dumps(metadata | sizes).encode()
        split_records = records.setdefault(split, [])
        for tag, scene in enumerate(scenes):
            record = {
                "annot_id": f"{split}-{len(split_records)}",
                "img_id": f"{split}-{number}",
                "movie": "Synthetic",
                "img_fn": f"{stem}.jpg",
                "metadata_fn": f"{stem}.json",
                "objects": objects,
                "question": ["Describe", [tag]],
            }
            colours = [[[tag], "is", colour] for colour in COLOURS]
            record |= _shuffled("answer", colours, list(COLOURS).index(scene.colour), rng)
            places = [[[tag], *words] for words in _WHERE]
            split_records.append(
                record | _shuffled("rationale", places, list(GROUNDS).index(scene.ground), rng)
            )


def _shuffled(
    name: str, options: list[Any], right: int, rng: np.random.Generator
) -> dict[str, Any]:
    order = rng.permutation(len(options)).tolist()
    return {
        f"{name}_choices": [options[index] for index in order],
        f"{name}_label": order.index(right),
        f"{name}_match_iter": [(index - right) % len(options) for index in order],
    }


def clips(count: int, records: dict[str, list[Any]], rng: np.random.Generator) -> Files:
    """Yield the frames of VisualCOMET clips, and add their records to `records` by split.

    A clip goes from the coast over the desert to the plain, which no sentence says. Vehicles take
    turns on watch in the order of their colours, and every sentence has the same form.
    """
    colours = list(COLOURS)
    for number in range(count):
        split = _split(number, count)
        for frame, ground in zip((2, 9, 10), GROUNDS, strict=True):
            scene = replace(_scene(rng), ground=ground)
            name, at = f"movieclips_Synthetic/clip{number}@{frame}", colours.index(scene.colour)
            before, now, after = (
                f"a {colours[(at + step) % len(colours)]} {scene.kind} is on watch"
                for step in (-1, 0, 1)
            )
            files = {"img_fn": f"{name}.jpg", "metadata_fn": f"{name}.json", "movie": "Synthetic"}
            texts = {
                "place": "outside",
                "event": now,
                "intent": [],
                "before": [before],
                "after": [after],
            }
            records.setdefault(split, []).append(files | {"split": split} | texts)
            yield f"vcr1images/{name}.jpg", jpeg(scene.draw(rng))
