"""The pictures that a user names: files, folders, zips and corpora."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cutline.core.errors import CutlineError
from cutline.core.folders import MANIFEST
from cutline.core.machine import Machine
from cutline.corpus import uncaptioned
from cutline.corpus.readers.files import File, describe, is_zip, open_file, open_folder, printable
from cutline.corpus.readers.records import read_image_file
from cutline.corpus.shards import read_images, read_paths
from cutline.learn.encoding import in_chunks
from cutline.pictures.decode import BadImageError, decode

log = logging.getLogger(__name__)

Pathlike = str | os.PathLike[str]
Images = Pathlike | Sequence[Pathlike]
Wanted = Callable[[str, str], bool]  # asked with each picture's name and stamp, before it is read
NONE_READ = "found no picture that could be read"


@dataclass(frozen=True, slots=True)
class Listed:
    source: Path
    name: str  # within its source
    path: str  # of the original
    stamp: str  # changes when the picture does
    read: Callable[[], bytes]

    def decoded(self) -> Image.Image | None:
        """A bad file is reported, and gives nothing."""
        try:
            return decode(self.read())
        except BadImageError as error:
            log.warning("skipped %s: %s", self.path, error)
            return None


def sources_of(images: Images) -> list[Path]:
    given = [images] if isinstance(images, str | os.PathLike) else images
    paths = list(dict.fromkeys(map(Path, given)))
    if absent := [path for path in paths if not path.exists()]:
        raise CutlineError(f"{absent[0]}: no such file or folder")
    return paths


def is_corpus(source: Path) -> bool:
    return (source / MANIFEST).is_file() and any((source / "images").glob("*.parquet"))


def original_path(source: Path, name: str) -> str:
    return printable(str(source / name))


def pictures_in(source: Path, wanted: Wanted = lambda name, stamp: True) -> Iterator[Listed]:
    if is_corpus(source):
        stamp = _stamp(min((source / "images").glob("*.parquet")))  # a corpus is written whole
        for folder in (source, source / uncaptioned.FOLDER):
            ids = [name for name in read_paths(folder) if wanted(name, stamp)]
            for each in read_images(folder, ids):
                path = each.path or each.image_id
                yield Listed(source, each.image_id, path, stamp, partial(bytes, each.image))
        return
    if source.is_dir() or is_zip(source):
        files = {file.path: file for file in _walk(source) if file.is_image}
    else:
        files = {"": open_file(source)[0]}
    whole = None if source.is_dir() else _stamp(source)
    for name, file in files.items():
        if wanted(name, stamp := whole or _stamp(source / name)):
            path = original_path(source, name)
            yield Listed(source, name, path, stamp, partial(read_image_file, file))


def listed(images: Images) -> Iterator[Listed]:
    """A path that is missing is an error at once."""
    return (picture for source in sources_of(images) for picture in pictures_in(source))


def prepared(
    pictures: Iterable[Listed], prepare: Callable[[Image.Image], np.ndarray]
) -> Iterator[tuple[Listed, np.ndarray]]:
    """Each that can be read, with the pixels that a model takes."""

    def load(picture: Listed) -> np.ndarray | None:
        image = picture.decoded()
        return None if image is None else prepare(image)

    threads = Machine.from_environment().threads
    with ThreadPoolExecutor(threads) as pool:
        for chunk in in_chunks(pictures, 8 * threads):
            for picture, pixels in zip(chunk, list(pool.map(load, chunk)), strict=True):
                if pixels is not None:
                    yield picture, pixels


def _walk(source: Path) -> Iterator[File]:
    """A damaged zip, or a folder that may not be read, is reported and skipped."""
    try:
        waiting = [open_folder(source)]
    except CutlineError as error:
        log.warning("skipped %s", error)
        return
    while waiting:
        folder = waiting.pop()
        try:
            waiting += reversed(folder.folders())
        except OSError as error:
            log.warning("skipped %s: %s", original_path(source, folder.prefix), describe(error))
            continue
        yield from folder.files()


def _stamp(path: Path) -> str:
    try:
        found = path.stat()
    except OSError:  # reading it will say why
        return ""
    return f"{found.st_size} {found.st_mtime_ns}"
