"""COCO's caption files, and Karpathy's splits."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from cutline.core.errors import CutlineError
from cutline.corpus.readers.files import File
from cutline.corpus.readers.finder import Finder
from cutline.corpus.readers.records import Picture, Problem, Record, split_in_name
from cutline.corpus.readers.tables import as_text


def json_records(file: File, document: Any, finder: Finder) -> Iterator[Record]:
    """Read COCO captions or a Karpathy file, telling them apart by their keys."""
    if not isinstance(document, dict) or "images" not in document:
        raise CutlineError(f"{file.path}: is not COCO captions, a Karpathy file or a list of rows")
    kind, read = ("COCO captions", _coco) if "annotations" in document else ("Karpathy", _karpathy)
    try:
        yield from read(file, document, finder)
    except KeyError as error:
        raise CutlineError(f"{file.path}: is not a {kind} file: an entry lacks {error}") from None
    except (TypeError, AttributeError):
        raise CutlineError(f"{file.path}: is not a {kind} file: an entry is no object") from None


def _coco(file: File, document: dict[str, Any], finder: Finder) -> Iterator[Record]:
    split = split_in_name(file.stem)
    folder = file.stem.rpartition("_")[2]  # captions_val2017.json describes val2017/
    names = {as_text(image["id"]): as_text(image["file_name"]) for image in document["images"]}
    captions: dict[str, list[tuple[int, str]]] = {image_id: [] for image_id in names}
    for number, note in enumerate(document["annotations"], 1):
        entry = (number, as_text(note["caption"]))
        captions.setdefault(as_text(note["image_id"]), []).append(entry)
    # Once that folder is known to exist, a namesake from another split must not stand in.
    sample = islice(names.values(), 100)
    foldered = any(isinstance(finder.find(f"{folder}/{name}"), Picture) for name in sample)
    for image_id, texts in captions.items():
        name = names.get(image_id)
        picture = (
            finder.find(f"{folder}/{name}" if foldered else name)
            if name
            else Problem("missing image", f"image_id {image_id} is not among the file's images")
        )
        if not texts:
            yield Record(f"{file.path}:{name}", picture, "", split)
        for number, text in texts:
            yield Record(f"{file.path}:{number}", picture, text, split)


def _karpathy(file: File, document: dict[str, Any], finder: Finder) -> Iterator[Record]:
    for number, image in enumerate(document["images"], 1):
        name, folder = as_text(image["filename"]), as_text(image.get("filepath"))
        picture = finder.find(f"{folder}/{name}" if folder else "", name)
        split = as_text(image.get("split")) or None
        for sentence in image["sentences"] or [{}]:
            text = as_text(sentence.get("raw")) or " ".join(sentence.get("tokens", ()))
            yield Record(f"{file.path}:{number}", picture, text, split)
