"""Folders and zips behind one interface, and files as text."""

import io
import logging
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from cutline.core.errors import CutlineError
from cutline.core.folders import root_of
from cutline.corpus.readers.decoding import (
    IN_FILES,
    IN_ZIP_NAMES,
    BadTextError,
    decode_text,
    name_key,
)
from cutline.pictures.decode import SUFFIXES

MAX_TEXT_BYTES = 4 << 30
# Folders in which systems and photo programs keep thumbnails, old versions and deleted files.
_SYSTEM_FILES = re.compile(
    r"(?is)(?:\.|~\$).*|__MACOSX|@eaDir|@__thumb|@Recycle|@Recently-Snapshot|@Transcode|#recycle"
    r"|#snapshot|~snapshot|\$Recycle\.Bin|RECYCLE[RD]|System Volume Information|lost\+found"
    r"|Network Trash Folder|.*\.lrdata|CaptureOne|_vti_cnf|(?:eh)?thumbs\.db|desktop\.ini"
)

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, eq=False)
class File:
    """A file on disk or in a zip."""

    name: str
    parent: "Folder"
    size: Callable[[], int]
    open: Callable[[], IO[bytes]]
    location: str | None = None  # on the disk, unless it lies in a zip or its name is no text

    @property
    def path(self) -> str:
        """The path relative to its root, which reveals nothing about this machine."""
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
        """Return the text as lines, which only CR, LF or CRLF can end."""
        return io.StringIO(self.text(encoding), newline=None)

    def stream_lines(self, encoding: str | None) -> Iterator[str]:
        """Stream the lines of a file that may not fit in memory. The default encoding is UTF-8."""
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

    def text(
        self,
        encoding: str | None = None,
        limit: int = MAX_TEXT_BYTES,
        among: Sequence[str] = IN_FILES,
    ) -> str:
        try:
            if self.size() > limit:
                raise CutlineError(
                    f"{self.path}: is over {limit:,} bytes; split it, or use Parquet"
                )
            with self.open() as stream:
                text, used = decode_text(stream.read(), encoding, among)
        except READ_ERRORS as error:
            raise CutlineError(f"{self.path}: cannot be read: {describe(error)}") from None
        except BadTextError as error:
            raise CutlineError(f"{self.path}: {error}") from None
        if not encoding and not used.startswith("utf"):
            _log_encoding(self.path if among is IN_FILES else "a caption file", used)
        return text


@cache
def _log_encoding(name: str, encoding: str) -> None:
    log.warning("%s is not UTF-8: read as %s, unless you set encoding", name, encoding)


# A damaged or encrypted zip member raises any of these.
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def describe(error: Exception) -> str:
    """Return an error's message without this machine's paths."""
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
        """Return the file at a relative path, which can never lead outside the root."""
        item: File | Folder | None = self
        for part in PurePosixPath(path).parts:
            if not isinstance(item, Folder):
                return None
            item = item.parent if part == ".." else item.named(part)
        return item if isinstance(item, File) else None

    def named(self, name: str) -> "File | Folder | None":
        """Return the child with this exact name, or the only one that matches by `name_key`."""
        if name in self.contents:
            return self.contents[name]
        alike = self._by_key.get(name_key(name), [])
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _by_key(self) -> "dict[str, list[File | Folder]]":
        by_key: dict[str, list[File | Folder]] = {}
        for name, item in self.contents.items():
            by_key.setdefault(name_key(name), []).append(item)
        return by_key

    def unwrapped(self) -> "Folder":
        """Descend through folders that hold only one other folder, as zips often do."""
        items = list(self.contents.values())
        return items[0].unwrapped() if len(items) == 1 and isinstance(items[0], Folder) else self


class DiskFolder(Folder):
    """A folder on disk. It is listed lazily, so reading part of a large tree is cheap."""

    def __init__(self, location: Path, name: str, parent: "DiskFolder | None" = None) -> None:
        super().__init__(name, parent)
        self.location = location
        self._trail: tuple[Path, ...] = (*(parent._trail if parent else ()), location.resolve())

    @cached_property
    def contents(self) -> dict[str, File | Folder]:
        children: dict[str, File | Folder] = {}
        with os.scandir(self.location) as entries:
            for entry in entries:
                name = printable(entry.name)
                if is_hidden(name):
                    continue
                if not entry.is_dir():
                    if entry.is_file() or not Path(entry.path).exists():  # not a pipe or device
                        children[name] = self.file(entry.name)
                elif Path(entry.path).resolve() not in self._trail:  # a link may lead back up
                    children[name] = DiskFolder(Path(entry.path), name, self)
        return children

    def file(self, name: str) -> File:
        path = f"{self.location}/{name}"
        location = Path(path).as_posix() if printable(path) == path else None
        size = partial(os.path.getsize, path)
        return File(printable(name), self, size, lambda: Path(path).open("rb"), location)


def printable(text: str) -> str:
    """Escape the lone surrogates that Parquet cannot store."""
    return text.encode("utf-8", "backslashreplace").decode()


def display_path(path: str | Path) -> str:
    """Name a source as the user knows it, for logs and errors only.

    A workspace reaches the user's folder through a link called `input`, which is replaced by that
    folder's real name.
    """
    text = path.as_posix() if isinstance(path, Path) else path
    first, slash, rest = text.partition("/")
    return Path(first).resolve().name + slash + rest if first == "input" else str(path)


def is_hidden(name: str) -> bool:
    return bool(_SYSTEM_FILES.fullmatch(name))


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def open_folder(path: Path) -> Folder:
    """Open a folder or a zip as a `Folder`."""
    if not path.exists():
        raise CutlineError(f"{display_path(path)}: no such file or folder")
    if path.is_dir():
        return DiskFolder(path, Path(os.path.abspath(path)).name)  # noqa: PTH100 (keeps links)
    if not is_zip(path):
        raise CutlineError(f"{display_path(path)}: pictures must be in a folder or a .zip")
    try:
        archive = zipfile.ZipFile(path)
    except READ_ERRORS as error:
        raise CutlineError(
            f"{display_path(path)}: cannot be read as a zip: {describe(error)}"
        ) from None
    root = Folder(path.stem, None)
    # Windows leaves names unmarked in its DOS code page, and macOS in UTF-8.
    members = archive.infolist()
    unmarked = [m for m in members if not m.flag_bits & 0x800 and not m.filename.isascii()]
    names = {}
    with suppress(BadTextError, UnicodeError, ValueError):  # then they stay as zipfile read them
        joined = "\n".join(member.filename for member in unmarked).encode("cp437")
        names = dict(
            zip(unmarked, decode_text(joined, None, IN_ZIP_NAMES)[0].split("\n"), strict=True)
        )
    for member in members:
        _add_member(root, archive, member, names.get(member, member.filename))
    return root


def _add_member(root: Folder, archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> None:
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
    """Sort the paths, dropping any that lies inside another."""
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


def open_file(path: Path) -> tuple[File, Folder]:
    """Return a file, and the root folder that its path is relative to."""
    if not path.is_file():
        raise CutlineError(f"{display_path(path)}: no such file or folder")
    root = open_folder(root_of(path))
    assert isinstance(root, DiskFolder)
    beside = (
        root if root.location == path.parent else DiskFolder(path.parent, path.parent.name, root)
    )
    return beside.file(path.name), root


def files_in(paths: Sequence[str], *suffixes: str) -> Iterator[File]:
    """Yield each named file, and the files with these suffixes in each folder or zip."""
    for path in map(Path, paths):
        if path.is_dir() or is_zip(path):
            yield from (file for file in open_folder(path).walk() if file.suffix in suffixes)
        else:
            yield open_file(path)[0]


def tidy(text: str) -> str:
    """Normalise a text's Unicode form and white space."""
    return " ".join(unicodedata.normalize("NFC", printable(text)).replace("\0", " ").split())
