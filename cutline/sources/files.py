"""Folders and zips behind one interface, and files as text."""

import codecs
import io
import logging
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from bs4.dammit import UnicodeDammit

from cutline.errors import CutlineError
from cutline.images.decode import SUFFIXES

MAX_TEXT_BYTES = 4 << 30
WESTERN = "windows-1252"

log = logging.getLogger(__name__)
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def to_text(data: bytes, encoding: str | None = None) -> UnicodeDammit:
    """Decode by `encoding` if given, or else by byte-order mark, as UTF-8, or as Windows-1252."""
    given = [encoding] if encoding else []
    return UnicodeDammit(data, given, user_encodings=["utf-8", WESTERN])


@dataclass(frozen=True, slots=True, eq=False)
class File:
    name: str
    parent: "Folder"
    size: Callable[[], int]
    open: Callable[[], IO[bytes]]

    @property
    def path(self) -> str:
        """Where it lies under its root, which says nothing of this machine."""
        return self.parent.prefix + self.name

    @property
    def id(self) -> str:
        return self.parent.root.tag + self.path

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def is_image(self) -> bool:
        return self.suffix in SUFFIXES

    def lines(self, encoding: str | None) -> io.StringIO:
        """Only CR, LF or both end a line."""
        return io.StringIO(self.text(encoding), newline=None)

    def stream_lines(self, encoding: str | None) -> Iterator[str]:
        """For a file that may not fit in memory. It is UTF-8, unless `encoding` says otherwise."""
        try:
            with self.open() as stream:
                yield from io.TextIOWrapper(stream, encoding or "utf-8-sig")
        except UnicodeError:
            raise CutlineError(
                f"{self.path}: is not in {encoding or 'UTF-8'}; save it as UTF-8"
                " or, for plain text, set encoding to its own, such as cp1252 or utf-16"
            ) from None
        except READ_ERRORS as error:
            raise CutlineError(f"{self.path}: cannot be read: {describe(error)}") from None

    def text(self, encoding: str | None = None, limit: int = MAX_TEXT_BYTES) -> str:
        try:
            if self.size() > limit:
                raise CutlineError(
                    f"{self.path}: is over {limit:,} bytes; split it, or use Parquet"
                )
            with self.open() as stream:
                decoded = to_text(stream.read(), encoding)
        except READ_ERRORS as error:
            raise CutlineError(f"{self.path}: cannot be read: {describe(error)}") from None
        used = codecs.lookup(decoded.original_encoding or "utf-8").name
        if encoding and decoded.unicode_markup and used != codecs.lookup(encoding).name:
            if not used.startswith("utf-"):  # a file in Unicode may stand among legacy ones
                raise CutlineError(f"{self.path}: is not in {encoding}; correct encoding")
        elif used == "cp1252" and not encoding:
            log.warning("%s is not UTF-8: read as %s, unless you set encoding", self.path, WESTERN)
        return decoded.unicode_markup or ""


# A damaged or encrypted zip member raises any of these.
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def describe(error: Exception) -> str:
    """An error without the machine's paths."""
    return getattr(error, "strerror", None) or str(error)


class Folder:
    """A folder's visible contents, in name order."""

    def __init__(self, name: str, parent: "Folder | None") -> None:
        self.name, self.parent = name, parent
        self.prefix: str = f"{parent.prefix}{name}/" if parent else ""
        self.root: Folder = parent.root if parent else self
        self.tag = ""  # on a root: what sets its files' ids apart from those of other roots
        self._contents: dict[str, File | Folder] = {}

    @property
    def contents(self) -> "dict[str, File | Folder]":
        return self._contents

    def files(self) -> list[File]:
        return [item for _, item in sorted(self.contents.items()) if isinstance(item, File)]

    def folders(self) -> "list[Folder]":
        return [item for _, item in sorted(self.contents.items()) if isinstance(item, Folder)]

    def walk(self) -> Iterator[File]:
        yield from self.files()
        for folder in self.folders():
            yield from folder.walk()

    def get(self, path: str) -> File | None:
        """The file at a relative path. It never leads out of the root."""
        item: File | Folder | None = self
        for part in PurePosixPath(path).parts:
            if not isinstance(item, Folder):
                return None
            item = item.parent if part == ".." else item.contents.get(part)
        return item if isinstance(item, File) else None

    def unwrapped(self) -> "Folder":
        """Step through folders that hold nothing but one more, as a zipped folder does."""
        items = list(self.contents.values())
        return items[0].unwrapped() if len(items) == 1 and isinstance(items[0], Folder) else self


class DiskFolder(Folder):
    """Listed only when asked, so a corner of a large tree costs little."""

    def __init__(self, location: Path, name: str, parent: "DiskFolder | None" = None) -> None:
        super().__init__(name, parent)
        self.location = location
        self._trail: tuple[Path, ...] = (*(parent._trail if parent else ()), location.resolve())

    @cached_property
    def contents(self) -> dict[str, File | Folder]:
        found: dict[str, File | Folder] = {}
        with os.scandir(self.location) as entries:
            for entry in entries:
                name = printable(entry.name)
                if is_hidden(name):
                    continue
                if not entry.is_dir():
                    if entry.is_file() or not Path(entry.path).exists():  # not a pipe or device
                        found[name] = self.file(entry.name)
                elif Path(entry.path).resolve() not in self._trail:  # a link may lead back up
                    found[name] = DiskFolder(Path(entry.path), name, self)
        return found

    def file(self, name: str) -> File:
        path = f"{self.location}/{name}"
        return File(
            printable(name), self, partial(os.path.getsize, path), lambda: Path(path).open("rb")
        )


def printable(text: str) -> str:
    """Without the lone surrogates that Parquet cannot store."""
    return text.encode("utf-8", "backslashreplace").decode()


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def open_folder(path: Path) -> Folder:
    if not path.exists():
        raise CutlineError(f"{path}: no such file or folder")
    if path.is_dir():
        return DiskFolder(path, Path(os.path.abspath(path)).name)  # noqa: PTH100 (keeps links)
    if not is_zip(path):
        raise CutlineError(f"{path}: images come from a folder or a .zip")
    try:
        archive = zipfile.ZipFile(path)
    except READ_ERRORS as error:
        raise CutlineError(f"{path}: cannot be read as a zip: {describe(error)}") from None
    root = Folder(path.stem, None)
    for member in archive.infolist():
        _add_member(root, archive, member)
    return root


def _add_member(root: Folder, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    name = member.filename
    if not name.isascii() and not member.flag_bits & 0x800:  # macOS leaves UTF-8 names unmarked
        name = to_text(name.encode("cp437", "replace")).unicode_markup or name
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if member.is_dir() or not parts or any(map(is_hidden, parts)):
        return
    folder = root
    for part in parts[:-1]:
        if not isinstance(inner := folder.contents.get(part), Folder):
            inner = folder.contents[part] = Folder(part, folder)
        folder = inner
    file = File(parts[-1], folder, lambda: member.file_size, partial(archive.open, member))
    folder.contents[file.name] = file


def outermost(paths: set[Path]) -> list[Path]:
    """In order, with none inside another."""
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


def root_of(path: Path) -> Path:
    """The folder in which a caption file's pictures are sought, if no other is named."""
    return path.parent.parent if path.parent.name.lower() == "annotations" else path.parent


def open_file(path: Path) -> tuple[File, Folder]:
    """A file, and the root that it is seen from."""
    if not path.is_file():
        raise CutlineError(f"{path}: no such file or folder")
    root = open_folder(root_of(path))
    assert isinstance(root, DiskFolder)
    beside = (
        root if root.location == path.parent else DiskFolder(path.parent, path.parent.name, root)
    )
    return beside.file(path.name), root


def files_in(paths: Sequence[str], *suffixes: str) -> Iterator[File]:
    """Each file named, and those with one of the suffixes in each folder or zip."""
    for path in map(Path, paths):
        if path.is_dir() or is_zip(path):
            yield from (file for file in open_folder(path).walk() if file.suffix in suffixes)
        else:
            yield open_file(path)[0]
