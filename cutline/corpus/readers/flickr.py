"""Flickr's token files, with the lists of their splits."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from cutline.corpus.readers.decoding import name_key
from cutline.corpus.readers.files import File, Folder
from cutline.corpus.readers.finder import Finder
from cutline.corpus.readers.records import SPLIT_NAMES, Problem, Record

_TOKEN_ROW = re.compile(r"([^\t]+?)#\d+(?:\s(.*))?")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_SPLIT_LIST = re.compile(r"(?:flickr_?\d+k\.)?(train|dev|val|test)(?:images)?\.txt", re.IGNORECASE)


def is_token_file(file: File) -> bool:
    if file.name.lower().endswith((".token", ".token.txt")):
        return True
    if file.suffix != ".txt":
        return False
    with file.open() as stream:
        return bool(re.search(rb"(?m)^[^\t\n]+#\d+\t", stream.read(4096)))


def split_lists(folder: Folder) -> Iterator[tuple[File, str]]:
    """Yield the files such as Flickr_8k.devImages.txt, each with the split that it lists."""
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
