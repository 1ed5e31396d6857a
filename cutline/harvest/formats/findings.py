"""What the readers of archive formats yield."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from cutline.corpus.fields import Fields
from cutline.corpus.readers.files import File
from cutline.corpus.readers.records import Problem
from cutline.harvest.pdf.boxes import Box

NO_PICTURE, DECORATION, UNSUPPORTED = "no picture", "decoration", "unsupported format"


@dataclass(frozen=True)
class Description:
    """A document's metadata, which its pictures inherit."""

    title: str | None = None
    date: str | None = None
    link: str | None = None  # the page where people can see the document
    credit: str = ""
    fields: Fields = field(default_factory=dict)


@dataclass(frozen=True)
class Illustration:
    """A picture in a document. If it has neither `read` nor `addresses`, its file is missing."""

    source: str  # its document, for rejects.parquet
    name: str
    caption: str
    about: Description
    read: Callable[[], bytes] | None = None
    addresses: Sequence[str] = ()  # to download it from, best first
    place: Mapping[str, Any] = field(default_factory=dict)  # where `extract` says that it is


@dataclass(frozen=True)
class Pairing:
    """A picture and its caption, given by the ids of their blocks in a page's OCR file."""

    pictures: list[str]
    captions: list[str]
    label: str = ""  # the caption, if no block holds it
    box: Box | None = None  # in the image's pixels, if no block marks the picture


@dataclass(frozen=True)
class Region:
    """A picture on a scanned page, in the units of the page's OCR file."""

    box: Box
    caption: str = ""
    is_guess: bool = False  # the caption was chosen by its position, as nothing marks it as one


@dataclass(frozen=True)
class Survey:
    """What a page's OCR file says about the page's pictures."""

    size: tuple[float, float] | None  # None if the units are the image's pixels
    regions: list[Region]
    has_gap: bool = True  # the text leaves room for a picture


@dataclass
class Page:
    """A scanned page. Its image is a local file, or else is downloaded from `addresses`."""

    number: int  # from 1
    survey: Survey | None = None
    addresses: list[str] = field(default_factory=list)  # best first
    ocr_address: str | None = None
    pairings: list[Pairing] | None = None  # None if only the OCR file can mark its pictures
    full_size: tuple[float, float] | None = None  # of the original image, if a smaller is fetched
    caption: str = ""  # for the whole page, if it turns out to be one picture
    link: str | None = None


@dataclass(frozen=True)
class Volume:
    """A book or an issue whose pages the crawler must fetch."""

    name: str
    about: Description
    pages: list[Page]
    referrer: str | None = None


@dataclass(frozen=True)
class Member:
    """The address of a further document to fetch, such as a manifest in a collection."""

    address: str


@dataclass(frozen=True)
class UnmarkedPages:
    """Page images on which the library has marked no pictures, so that they are read as scans."""

    numbers: dict[File, int]
    about: Description


@dataclass(frozen=True)
class SavedPdf:
    """A PDF inside a web archive."""

    address: str
    data: bytes


Finding = Illustration | Volume | Member | UnmarkedPages | SavedPdf | tuple[str, Problem]


def numbered(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Give a document's pictures the field `position`, which counts them from its start."""
    positions = count(1)
    for each in findings:
        if isinstance(each, Illustration):
            fields = {"position": str(next(positions)), **each.about.fields}
            yield replace(each, about=replace(each.about, fields=fields))
        else:
            yield each
