"""`cutline extract`: what the extractors see in pages, PDFs and scans, with nothing fetched."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cutline.core.errors import CutlineError
from cutline.core.settings import validate
from cutline.corpus.ingest import Paths, path_strings
from cutline.corpus.readers.files import File, is_zip
from cutline.corpus.readers.page_text import HEAD_BYTES, is_ocr_markup
from cutline.corpus.readers.records import Problem
from cutline.harvest.documents import NO_CAPTION, UNREAD_CAPTION, decode_page
from cutline.harvest.figures import BadDocumentError, PrintedPicture
from cutline.harvest.pdf.pictures import is_pdf, open_pdf
from cutline.harvest.saved import documents_in, documents_of, read_document
from cutline.harvest.scans.page_images import PageImages
from cutline.harvest.scans.scanner import Scanner
from cutline.harvest.settings import Selectors, SiteSettings
from cutline.harvest.web.addresses import origin
from cutline.harvest.web.page import WebPage
from cutline.harvest.web.pictures import web_pictures
from cutline.pictures.decode import MAX_PIXELS

log = logging.getLogger(__name__)

Row = dict[str, Any]


def extract(
    files: Paths,
    *,
    url: str | None = None,
    selectors: Mapping[str, str] | None = None,
    uncaptioned: bool = False,
    ocr_languages: Sequence[str] = (),
) -> Iterator[Row]:
    """Yield each captioned picture of saved pages, PDFs and scans, or of folders of them.

    A row has `file`, `caption` and `credit`, then `image_url` for a page, or `page` and `box`
    for a PDF or scan. Files that cannot be read raise `CutlineError` once the others are done.
    A warning names each file that gives no row, and why.

    Args:
        url: The page's address, in place of any that it states.
        selectors: A site's own CSS selectors, as in params.yaml.
        uncaptioned: Also yield the pictures with no caption.
        ocr_languages: Further languages of scans, by Tesseract's codes, such as `ell`.
    """
    if url is not None and not origin(url):
        raise CutlineError("--url: should be an http or https address, with no password in it")
    chosen = validate(Selectors, selectors or {})
    names = [ocr_languages] if isinstance(ocr_languages, str) else list(ocr_languages)
    languages = validate(SiteSettings, {"source": "-", "ocr_languages": names}).ocr_languages
    failures, scanner = [], Scanner(languages=languages)
    for given in path_strings(files):
        path = Path(given)

        def name_of(file: File, path: Path = path, given: str = given) -> str:
            return str(path / file.path) if path.is_dir() or is_zip(path) else given

        for parts in documents_of(documents_in(path)):
            name = name_of(parts[0]) + (f" and {len(parts) - 1} more" if parts[1:] else "")
            reasons, is_reported = Counter[str](), False
            try:
                for file, row in _rows(parts, url, chosen, scanner):
                    if not isinstance(row, Problem):
                        if row["caption"] or uncaptioned:
                            yield {"file": name_of(file)} | row
                            is_reported = True
                        reasons[NO_CAPTION] += 1
                    elif row.fault:
                        failures.append(f"{name_of(file)}: {row.reason}: {row.detail}")
                        is_reported = True
                    elif row.reason == UNREAD_CAPTION:
                        log.warning("%s, %s", name_of(file), row.detail)
                        is_reported = True
                    else:
                        reasons[row.detail] += 1
            except BadDocumentError as error:
                failures.append(f"{name_of(parts[0])}: {error}")
            else:
                if not is_reported:
                    log.warning("%s gave no captioned picture: %s", name, _why_nothing(reasons))
    if failures:
        raise CutlineError("\n  ".join(failures))


def _why_nothing(reasons: Counter[str]) -> str:
    if uncaptioned_count := reasons.pop(NO_CAPTION, 0):
        return f"{uncaptioned_count} with no caption, which --uncaptioned lists"
    return "; ".join(reasons) or "it has no pictures"


def _rows(
    files: list[File], url: str | None, selectors: Selectors, scanner: Scanner
) -> Iterator[tuple[File, Row | Problem]]:
    if (file := files[0]).is_image:
        pages = PageImages(files, scanner, MAX_PIXELS)
        yield from pages.problems
        yield from ((page, row) for page, picture in pages.pictures() for row in _printed(picture))
    elif is_pdf(data := read_document(file, SiteSettings.model_fields["max_pdf_mb"].default)):
        with open_pdf(data, scanner) as pdf:
            yield from ((file, row) for picture in pdf.pictures() for row in _printed(picture))
    else:
        yield from ((file, row) for row in _on_page(data, url, selectors))


def _on_page(data: bytes, url: str | None, selectors: Selectors) -> Iterator[Row | Problem]:
    text = decode_page(data)
    if "<" not in text[:4096] or "\0" in text[:4096] or text.startswith(("From:", "MIME-")):
        raise BadDocumentError("unreadable page", "it is neither HTML nor a PDF")
    page = WebPage(text, url)
    if not (pictures := web_pictures(page, selectors)):
        yield Problem("no picture", _why_no_picture(page, text, selectors), fault=False)
    for picture in pictures:
        address = page.resolve(picture.versions[0])
        yield {
            "caption": picture.caption or None,
            "credit": picture.credit or None,
            "image_url": address,
        }


def _why_no_picture(page: WebPage, text: str, selectors: Selectors) -> str:
    if is_ocr_markup(text[:HEAD_BYTES].encode()):
        return "it only describes scanned pages; give the folder of their images"
    if re.match(r"(?i)\s*<(?:\?xml|!doctype|rss|feed|urlset|svg)", text) and not re.search(
        r"(?i)<(?:!doctype )?html\b", text
    ):
        return (
            "it is XML, not a web page; `cutline scrape` follows a sitemap or feed by its address"
        )
    if page.asks_for_login() or page.is_for_subscribers():
        return "it asks for a login or a subscription"
    if selectors != Selectors():
        return "the selectors find no picture in it"
    if re.search(r"(?i)<img\b", text):
        return "its images were taken for logos, icons or teasers; --selector can name others"
    if re.search(r"(?i)<script\b", text):
        return (
            "it has no pictures, unless its scripts add them; `cutline scrape --render` runs those"
        )
    return "it has no pictures"


def _printed(picture: PrintedPicture) -> Iterator[Row | Problem]:
    if picture.why_unread:
        yield Problem(UNREAD_CAPTION, f"page {picture.page}: {picture.why_unread}", fault=False)
    words = {"caption": picture.figure.caption or None, "credit": picture.figure.credit or None}
    yield words | {"page": picture.page, "box": [round(side, 1) for side in picture.box]}
