"""Tar shards in which a sample's members are adjacent, as img2dataset writes them."""

import json
import posixpath
import tarfile
from collections.abc import Iterator
from itertools import groupby

from cutline.artifacts.parquet import open_parquet
from cutline.images.decode import MAX_FILE_BYTES, SUFFIXES
from cutline.sources.files import READ_ERRORS, File, is_hidden, printable, to_text
from cutline.sources.records import Picture, Problem, Record
from cutline.sources.tables import as_text

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")

_Member = tuple[str, str, bytes | None]  # key, suffix, and contents unless they are too large


def is_tar(name: str) -> bool:
    return name.lower().endswith(TAR_SUFFIXES)


def tar_records(file: File, split: str | None, encoding: str | None) -> Iterator[Record]:
    damage: list[Problem] = []

    def readable() -> Iterator[_Member]:
        try:
            yield from _members(file)
        except (tarfile.TarError, *READ_ERRORS) as error:
            damage.append(Problem("damaged archive", f"the rest of it is lost: {error}"))

    for key, members in groupby(readable(), key=lambda member: member[0]):
        parts = {suffix: data for _, suffix, data in members}
        where = f"{file.id}/{key}"
        yield Record(where, _picture(where, parts), _caption(parts, encoding), split)
    yield from (Record(file.id, problem) for problem in damage)


def failed_downloads(file: File) -> Iterator[Record]:
    """The rows of img2dataset's metadata that never made it into a tar or folder."""
    with file.open() as stream, open_parquet(stream, file.path) as table:
        if {"key", "status"} <= set(table.schema_arrow.names):
            for row in table.read(["key", "status"]).to_pylist():
                if row["status"] != "success":
                    problem = Problem("missing image", as_text(row["status"]))
                    yield Record(f"{file.path}/{row['key']}", problem)


def _members(file: File) -> Iterator[_Member]:
    with file.open() as stream, tarfile.open(fileobj=stream, mode="r|*") as archive:
        for member in archive:
            if not member.isfile() or is_hidden(posixpath.basename(member.name)):
                continue
            key, suffix = posixpath.splitext(printable(posixpath.normpath(member.name)))
            contents = archive.extractfile(member) if member.size <= MAX_FILE_BYTES else None
            yield key, suffix.lower(), contents.read() if contents else None
        # tarfile takes a header that is cut short or garbled for the end, which is all zeros.
        rest = archive.fileobj
        if rest.tell() < archive.offset + tarfile.BLOCKSIZE or any(rest.read(tarfile.BLOCKSIZE)):
            raise tarfile.ReadError("it breaks off in a header")


def _picture(where: str, parts: dict[str, bytes | None]) -> Picture | Problem:
    suffix = next((suffix for suffix in parts if suffix in SUFFIXES), None)
    if suffix is None:
        return Problem("missing image", "the sample has no picture")
    if (data := parts[suffix]) is None:
        return Problem("oversized image", f"the file is over {MAX_FILE_BYTES >> 20} MB")
    return Picture(where + suffix, where + suffix, lambda: data)


def _caption(parts: dict[str, bytes | None], encoding: str | None) -> str:
    if text := parts.get(".txt"):
        return to_text(text, encoding).unicode_markup or ""
    try:
        return as_text(json.loads(parts.get(".json") or b"{}").get("caption"))
    except (ValueError, AttributeError):
        return ""
