"""The caption files of public data sets: COCO, Karpathy's splits and Flickr."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

from cutline.errors import CutlineError
from cutline.sources.decoding import name_key
from cutline.sources.files import File, Folder
from cutline.sources.finder import Finder
from cutline.sources.records import SPLIT_NAMES, Picture, Problem, Record, split_in_name
from cutline.sources.tables import as_text

_TOKEN_ROW = re.compile(r"([^\t]+?)#\d+(?:\s(.*))?")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_SPLIT_LIST = re.compile(r"(?:flickr_?\d+k\.)?(train|dev|val|test)(?:images)?\.txt", re.IGNORECASE)


def json_records(file: File, document: Any, finder: Finder) -> Iterator[Record]:
    """COCO captions or a Karpathy file, told apart by their keys."""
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


def is_token_file(file: File) -> bool:
    if file.name.lower().endswith((".token", ".token.txt")):
        return True
    if file.suffix != ".txt":
        return False
    with file.open() as stream:
        return bool(re.search(rb"(?m)^[^\t\n]+#\d+\t", stream.read(4096)))


def split_lists(folder: Folder) -> Iterator[tuple[File, str]]:
    """Files such as Flickr_8k.devImages.txt, each with its split."""
    for file in folder.files():
        if match := _SPLIT_LIST.fullmatch(file.name):
            yield file, SPLIT_NAMES[match[1].lower()]


def flickr_records(file: File, finder: Finder, encoding: str | None) -> Iterator[Record]:
    splits = {
        name_key(PurePosixPath(name).stem): split
        for names, split in split_lists(file.parent)
        for name in names.text(encoding).split()
    }
    unlisted = "train" if splits else None  # the official val and test stay as published
    for number, line in enumerate(re.split(r"\r\n?|\n", file.text(encoding)), 1):
        where = f"{file.path}:{number}"
        if match := _TOKEN_ROW.fullmatch(line.strip()):
            name = match[1]
            split = splits.get(name_key(PurePosixPath(name).stem), unlisted)
            text = (match[2] or "").strip()
            if '""' in text and _QUOTED.fullmatch(text):  # as a spreadsheet saves it
                text = text[1:-1].replace('""', '"')
            yield Record(where, finder.find(name), text, split)
        elif line.strip():
            yield Record(where, Problem("malformed row", "expected IMAGE#N, a tab and a caption"))
