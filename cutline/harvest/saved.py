"""Sources on this machine: saved pages, PDFs, and folders or zips of them."""

import gzip
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from cutline.core.errors import CutlineError
from cutline.corpus.readers.files import READ_ERRORS, File, describe, is_zip, open_file, open_folder
from cutline.corpus.readers.records import Problem, read_image_file
from cutline.harvest.documents import decode_page, page_entries, pdf_entries
from cutline.harvest.figures import BadDocumentError
from cutline.harvest.inputs import is_document
from cutline.harvest.journal import Entry, Stored
from cutline.harvest.pdf.pictures import is_pdf
from cutline.harvest.settings import SiteSettings
from cutline.harvest.web.page import MAX_PAGE_BYTES, Page
from cutline.pictures.decode import BadImageError


def documents_in(path: Path) -> list[File]:
    """A browser keeps a page's frames, with its pictures, in a folder named NAME_files."""
    if not (path.is_dir() or is_zip(path)):
        return [open_file(path)[0]]
    files = open_folder(path).walk()
    found = [f for f in files if is_document(f.name) and not f.parent.name.endswith("_files")]
    if not found:
        raise CutlineError(
            f"{path}: holds no saved pages (.html) or PDFs; for pictures that already have "
            "captions, use `cutline ingest`, or source in a corpus"
        )
    return found


def read_document(file: File, max_pdf_mb: float) -> bytes:
    limit = int(max_pdf_mb * 2**20) if file.suffix == ".pdf" else MAX_PAGE_BYTES
    kind = "PDF" if file.suffix == ".pdf" else "page"
    try:
        with file.open() as stream:
            data = (gzip.GzipFile(fileobj=stream) if file.suffix == ".gz" else stream).read(
                limit + 1
            )
    except READ_ERRORS as error:
        raise BadDocumentError(f"unreadable {kind}", describe(error)) from None
    if len(data) > limit:
        raise BadDocumentError(f"oversized {kind}", f"over {limit / 2**20:g} MB")
    if kind == "PDF" and not is_pdf(data):
        raise BadDocumentError("unreadable PDF", "it is not a PDF")
    return data


def saved_entries(file: File, settings: SiteSettings) -> Iterator[Entry]:
    def saved(references: Sequence[str]) -> tuple[str, Stored | Problem] | None:
        """Only inside the source's own folder, whatever the page says."""
        for reference in references:
            path = unquote(reference.partition("?")[0])
            start = file.parent.root.unwrapped() if path.startswith("/") else file.parent
            if copy := start.get(path.lstrip("/")):
                try:
                    outcome = Stored.of(read_image_file(copy), settings)
                except BadImageError as error:
                    outcome = Problem(error.reason, error.detail)
                return copy.id, outcome
        return None

    try:
        data = read_document(file, settings.max_pdf_mb)
        if is_pdf(data):
            yield from pdf_entries(data, file.id, settings)
        else:
            yield from page_entries(Page(decode_page(data)), file.id, settings, saved)
    except BadDocumentError as error:
        yield file.id, Problem(error.reason, error.detail)
