"""Read a data set's annotated boxes, in the layouts of COCO, Visual Genome and VCR."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from cutline.core.errors import CutlineError
from cutline.corpus.readers.files import File, files_in
from cutline.corpus.readers.genome import is_genome, picture_id
from cutline.corpus.readers.tables import as_text, load_json


class ImageIdLookup:
    """Finds a set's picture by the name that another file has for it.

    That is its file's name without the suffix or, as COCO's ids are, the number at the end of it.
    """

    def __init__(self, paths: Mapping[str, str]) -> None:
        """Index `paths`, which maps each picture's id to its original path."""
        keys = [(key, image_id) for image_id, path in paths.items() for key in _keys(path)]
        counts = Counter(key for key, _ in keys)
        self._ids = {key: image_id for key, image_id in keys if counts[key] == 1}

    def find(self, name: str) -> str | None:
        return next(filter(None, map(self._ids.get, _keys(name))), None)


def _keys(name: str) -> list[str]:
    """Return a name's lookup keys: with its folder, without it, and as a trailing number.

    Names such as "clip@3" and "a1b2" do not count as numbers.
    """
    path = PurePosixPath(re.sub(r"(?i)(\.(jpe?g|png|webp|npz|json))+$", "", name.casefold()))
    number = re.search(r"(?:^|_)0*(\d+)$", path.name)
    return [f"{path.parent.name}/{path.name}", path.name, f"#{number[1] if number else path.name}"]


def as_fractions(corners: Any, width: float, height: float) -> np.ndarray:
    """Convert (N, 4) corners from pixels to fractions, clipped to the picture."""
    boxes = np.array([box[:4] for box in corners], np.float32).reshape(-1, 4)
    if not (width > 0 and height > 0 and np.isfinite(boxes).all()):
        raise ValueError("a size or a corner is no positive number")
    return (boxes / np.array([width, height] * 2, np.float32)).clip(0, 1)


def read_boxes(paths: Sequence[str], names: ImageIdLookup) -> dict[str, np.ndarray]:
    """Read each picture's boxes as fractions, which hold for the stored picture at any size."""
    boxes_by_image: dict[str, list[np.ndarray]] = {}
    sizes: dict[str, tuple[float, float]] = {}
    # Visual Genome keeps its pictures' sizes in a file of their own.
    for file in sorted(files_in(paths, ".json"), key=lambda file: "image_data" not in file.name):
        try:
            for name, boxes in _boxes(file, load_json(file, None), sizes):
                if image_id := names.find(name):
                    boxes_by_image.setdefault(image_id, []).append(boxes)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise CutlineError(
                f"{file.path}: is not COCO instances, Visual Genome regions or objects, or VCR "
                f"metadata ({type(error).__name__}: {error})"
            ) from None
    if not boxes_by_image:
        raise CutlineError(f"{', '.join(paths)}: names none of the set's pictures")
    return {image_id: np.concatenate(boxes) for image_id, boxes in boxes_by_image.items()}


def _boxes(
    file: File, document: Any, sizes: dict[str, tuple[float, float]]
) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(document, dict) and "boxes" in document:
        yield file.path, as_fractions(document["boxes"], document["width"], document["height"])
    elif isinstance(document, dict):
        corners: dict[str, list[list[float]]] = {}
        for note in document["annotations"]:
            x, y, w, h = note["bbox"]
            if not note.get("iscrowd"):
                corners.setdefault(as_text(note["image_id"]), []).append([x, y, x + w, y + h])
        for image in document["images"]:
            pixel_boxes = corners.get(as_text(image["id"]), [])
            yield image["file_name"], as_fractions(pixel_boxes, image["width"], image["height"])
    elif key := next((key for key in ("regions", "objects") if is_genome(document, key)), None):
        if not sizes:
            raise CutlineError(
                f"{file.path}: list image_data.json with it, for the pictures' sizes"
            )
        for each in document:
            pixel_boxes = [
                [
                    b["x"],
                    b["y"],
                    b["x"] + b.get("w", b.get("width")),
                    b["y"] + b.get("h", b.get("height")),
                ]
                for b in each[key]
            ]
            yield picture_id(each), as_fractions(pixel_boxes, *sizes[picture_id(each)])
    else:
        sizes |= {picture_id(each): (each["width"], each["height"]) for each in document}
