"""Zips and tables for people to take away."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from tempfile import TemporaryFile

from cutline.search.sources import Row

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_DEVICE = re.compile(r"(?i)(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)")


def as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """An apostrophe keeps a spreadsheet from taking a text for a formula."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode("utf-8-sig")


def as_zip(files: Iterable[tuple[str, bytes]]) -> Iterator[bytes]:
    """Some bytes at a time. It is built on disk, so a large one takes little memory."""
    with TemporaryFile() as scratch:
        with zipfile.ZipFile(scratch, "w") as archive:
            for name, data in files:
                archive.writestr(name, data)
        scratch.seek(0)
        yield from iter(lambda: scratch.read(1 << 20), b"")


def safe_name(name: str) -> str:
    """One that any system takes for a plain, visible file or folder."""
    name = re.sub(r'[\0-\x1f\x7f<>:"/\\|?*]', "_", name)[-100:].strip(" .~") or "_"
    return f"_{name}" if _DEVICE.match(name) else name


def citation(about: Row) -> str:
    """Its document, date, page and credit, and no folder of this machine."""
    place = about["page_url"] or about["image_url"] or about["within"]
    if page := re.search(r"#page=(\d+)", place or ""):
        place = f"{place[: page.start()]}, page {page[1]}"
    title = f"“{about['title']}”" if about["title"] else None
    where = ", ".join(filter(None, (title, about["date"], place or about["document"])))
    return f"{where}. Credit: {about['credit']}" if about["credit"] else where
