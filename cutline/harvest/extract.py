"""`cutline extract`: what the extractors see in pages, PDFs and scans, with nothing fetched."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cutline.core.errors import CutlineError
from cutline.core.settings import validate
from cutline.corpus.ingest import Paths, path_strings
from cutline.corpus.readers.files import File, is_zip
from cutline.corpus.readers.records import Problem
from cutline.harvest.documents import decode_page
from cutline.harvest.figures import BadDocumentError, PrintedPicture
from cutline.harvest.pdf.pictures import is_pdf, open_pdf
from cutline.harvest.saved import documents_in, documents_of, read_document
from cutline.harvest.scans.page_images import PageImages
from cutline.harvest.scans.scanner import Scanner
from cutline.harvest.settings import Selectors, SiteSettings
from cutline.harvest.web.addresses import origin
from cutline.harvest.web.page import Page
from cutline.harvest.web.pictures import web_pictures
from cutline.pictures.decode import MAX_PIXELS

Row = dict[str, Any]


def extract(
    files: Paths,
    *,
    url: str | None = None,
    selectors: Mapping[str, str] | None = None,
    uncaptioned: bool = False,
) -> Iterator[Row]:
    """Yield each captioned picture of saved pages, PDFs and scans, or of folders of them.

    A row has `file`, `caption` and `credit`, then `image_url` for a page, or `page` and `box`
    for a PDF or scan. Files that cannot be read raise `CutlineError` once the others are done.

    Args:
        url: The page's address, in place of any that it states.
        selectors: A site's own CSS selectors, as in params.yaml.
        uncaptioned: Also yield the pictures with no caption.
    """
    if url is not None and not origin(url):
        raise CutlineError("--url: should be an http or https address, with no password in it")
    chosen = validate(Selectors, selectors or {})
    failures, scanner = [], Scanner()
    for given in path_strings(files):
        path = Path(given)

        def name_of(file: File, path: Path = path, given: str = given) -> str:
            return str(path / file.path) if path.is_dir() or is_zip(path) else given

        for own in documents_of(documents_in(path)):
            try:
                for file, row in _rows(own, url, chosen, scanner):
                    if isinstance(row, Problem):
                        failures += [f"{name_of(file)}: {row.reason}: {row.detail}"] * row.fault
                    elif row["caption"] or uncaptioned:
                        yield {"file": name_of(file)} | row
            except BadDocumentError as error:
                failures.append(f"{name_of(own[0])}: {error}")
    if failures:
        raise CutlineError("\n  ".join(failures))


def _rows(
    files: list[File], url: str | None, selectors: Selectors, scanner: Scanner
) -> Iterator[tuple[File, Row | Problem]]:
    if (file := files[0]).is_image:
        pages = PageImages(files, scanner, MAX_PIXELS)
        yield from pages.problems
        yield from ((own, _printed(picture)) for own, picture in pages.pictures())
    elif is_pdf(data := read_document(file, SiteSettings.model_fields["max_pdf_mb"].default)):
        with open_pdf(data, scanner) as pdf:
            yield from ((file, _printed(picture)) for picture in pdf.pictures())
    else:
        yield from ((file, row) for row in _on_page(data, url, selectors))


def _on_page(data: bytes, url: str | None, selectors: Selectors) -> Iterator[Row]:
    text = decode_page(data)
    if "<" not in text[:4096] or "\0" in text[:4096] or text.startswith(("From:", "MIME-")):
        raise BadDocumentError("unreadable page", "it is neither HTML nor a PDF")
    page = Page(text, url)
    for picture in web_pictures(page, selectors):
        address = page.resolve(picture.versions[0])
        yield {
            "caption": picture.caption or None,
            "credit": picture.credit or None,
            "image_url": address,
        }


def _printed(picture: PrintedPicture) -> Row:
    words = {"caption": picture.figure.caption or None, "credit": picture.figure.credit or None}
    return words | {"page": picture.page, "box": [round(side, 1) for side in picture.box]}
