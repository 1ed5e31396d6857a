"""Every archive format: how to recognise it, and how to read it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from cutline.corpus.readers.files import File
from cutline.harvest.formats.docx import read_docx
from cutline.harvest.formats.epub import read_epub
from cutline.harvest.formats.findings import Finding, numbered
from cutline.harvest.formats.iiif import is_iiif, read_iiif
from cutline.harvest.formats.jats import is_jats, jats_parts, read_jats
from cutline.harvest.formats.mets import is_mets, mets_parts, read_mets
from cutline.harvest.formats.ocr_files import OCR_FORMATS, page_images
from cutline.harvest.formats.pptx import read_pptx
from cutline.harvest.formats.source import Source, head_of
from cutline.harvest.formats.volumes import read_ocr_files
from cutline.harvest.formats.warc import WARC_SUFFIXES, read_wacz, read_warcs

# Only files with these suffixes, or with none, are opened to see what they hold.
_TEXT_SUFFIXES = ".xml .nxml .json .jsonld .mets .alto .page .hocr .html .htm .xhtml".split()


@dataclass(frozen=True)
class Format:
    """A format, which is recognised by a file's suffix or else by how the file starts."""

    read: Callable[[Source], Iterator[Finding]]
    suffixes: tuple[str, ...] = ()
    recognises: Callable[[str], bool] = lambda _: False
    # The other files that a document uses, which are then not read by themselves.
    parts: Callable[[Source], Iterable[File]] = lambda _: ()
    by_folder: bool = False  # a folder's files in this format are one document


# A file that is a part of one format's document is not offered to the formats below it.
FORMATS = {
    "IIIF": Format(read_iiif, recognises=is_iiif),
    "METS": Format(read_mets, recognises=is_mets, parts=mets_parts),
    "JATS": Format(
        lambda source: numbered(read_jats(source)), recognises=is_jats, parts=jats_parts
    ),
    **{
        name: Format(read_ocr_files, (), each.recognises, lambda s: page_images(s.file), True)
        for name, each in OCR_FORMATS.items()
    },
    "WARC": Format(
        read_warcs, WARC_SUFFIXES, lambda head: head.startswith("WARC/"), by_folder=True
    ),
    "WACZ": Format(read_wacz, (".wacz",)),
    "DOCX": Format(lambda source: numbered(read_docx(source)), (".docx", ".docm", ".dotx")),
    "PPTX": Format(
        lambda source: numbered(read_pptx(source)), (".pptx", ".pptm", ".ppsx", ".potx")
    ),
    "EPUB": Format(lambda source: numbered(read_epub(source)), (".epub",)),
}


def format_of(file: File, *, any_suffix: bool = False) -> str | None:
    """Return the name of a file's format, if it is one of `FORMATS`."""
    name = file.name.lower()
    if named := next((key for key, each in FORMATS.items() if name.endswith(each.suffixes)), None):
        return named
    plain = name.removesuffix(".gz").rpartition("/")[2]
    any_suffix &= file.suffix not in (".jsonl", ".ndjson")  # a table's rows may hold IIIF objects
    if not (any_suffix or plain.endswith(tuple(_TEXT_SUFFIXES)) or "." not in plain):
        return None
    head = head_of(file)
    return next((key for key, each in FORMATS.items() if each.recognises(head)), None)
