"""`cutline extract`: what the extractors see in saved pages and PDFs, with nothing fetched."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cutline.core.errors import CutlineError, listing
from cutline.core.settings import validate
from cutline.corpus.ingest import Paths, path_strings
from cutline.corpus.readers.files import is_zip
from cutline.harvest.documents import decode_page
from cutline.harvest.figures import BadDocumentError
from cutline.harvest.pdf.pictures import is_pdf, open_pdf
from cutline.harvest.saved import documents_in, read_document
from cutline.harvest.settings import Selectors, SiteSettings
from cutline.harvest.web.addresses import origin
from cutline.harvest.web.page import Page
from cutline.harvest.web.pictures import web_pictures

log = logging.getLogger(__name__)

Row = dict[str, Any]


def extract(
    files: Paths,
    *,
    url: str | None = None,
    selectors: Mapping[str, str] | None = None,
    uncaptioned: bool = False,
) -> Iterator[Row]:
    """Yield each captioned picture of saved pages and PDFs, or of folders of them.

    A row has `file`, `caption` and `credit`, then `image_url` for a page, or `page` and `box`
    for a PDF. Files that cannot be read raise `CutlineError` once the others are done.

    Args:
        url: The page's address, in place of any that it states.
        selectors: A site's own CSS selectors, as in params.yaml.
        uncaptioned: Also yield the pictures with no caption.
    """
    if url is not None and not origin(url):
        raise CutlineError("--url: should be an http or https address, with no password in it")
    chosen = validate(Selectors, selectors or {})
    failures = []
    for given in path_strings(files):
        path = Path(given)
        for file in documents_in(path):
            name = str(path / file.path) if path.is_dir() or is_zip(path) else given
            try:
                data = read_document(file, SiteSettings.model_fields["max_pdf_mb"].default)
                rows = _printed(data, name) if is_pdf(data) else _on_page(data, url, chosen)
                yield from ({"file": name} | r for r in rows if r["caption"] or uncaptioned)
            except BadDocumentError as error:
                failures.append(f"{name}: {error}")
    if failures:
        raise CutlineError("\n  ".join(failures))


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


def _printed(data: bytes, name: str) -> Iterator[Row]:
    with open_pdf(data) as pdf:
        if pdf.scanned_pages:
            log.warning("%s: pages %s are scans with no text", name, listing(pdf.scanned_pages))
        for picture in pdf.pictures():
            words = {"caption": picture.caption or None, "credit": picture.credit or None}
            yield words | {"page": picture.page, "box": [round(side, 1) for side in picture.box]}
