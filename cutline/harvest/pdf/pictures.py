"""A PDF's pictures, each with its printed caption."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime

import pypdfium2 as pdfium

from cutline.harvest.figures import BadDocumentError, PrintedPicture
from cutline.harvest.pdf.boxes import Box
from cutline.harvest.pdf.captions import Sheet, Typography, pair_captions
from cutline.harvest.pdf.images import placed_images, placement, render
from cutline.harvest.pdf.text import text_blocks

MAX_PAGES = 5000
_STAMP = 60  # the characters that a scanner may add to a page


def is_pdf(data: bytes) -> bool:
    return b"%PDF-" in data[:1024] and not data.lstrip().startswith(b"<")


@contextmanager
def open_pdf(data: bytes) -> Iterator["Pdf"]:
    """Whatever PDFium refuses inside the block becomes a `BadDocumentError`."""
    try:
        with closing(pdfium.PdfDocument(data)) as document:
            yield Pdf(document)
    except pdfium.PdfiumError as error:
        detail = "it needs a password" if "password" in str(error) else "it is damaged or cut short"
        raise BadDocumentError("unreadable PDF", detail) from None


class Pdf:
    def __init__(self, document: pdfium.PdfDocument) -> None:
        if len(document) > MAX_PAGES:
            raise BadDocumentError("oversized PDF", f"over {MAX_PAGES:,} pages; split it")
        self._document = document
        self._sheets = [self._sheet(index) for index in range(len(document))]
        typography = Typography(self._sheets)
        self._pictures = [
            PrintedPicture(number, box, *words)
            for number, sheet in enumerate(self._sheets, 1)
            for box, words in zip(sheet.pictures, pair_captions(sheet, typography), strict=True)
        ]
        captioned = {picture.page for picture in self._pictures if picture.caption}
        scans = (n for n, sheet in enumerate(self._sheets, 1) if _is_scan(sheet))
        self.scanned_pages = [number for number in scans if number not in captioned]
        if self.scanned_pages and not captioned and max(map(_characters, self._sheets)) < _STAMP:
            raise BadDocumentError("scanned PDF", "it is a scan with no text layer, or only OCR's")

    def date(self) -> str | None:
        """The day on which the file was made."""
        with suppress(ValueError):
            made = self._document.get_metadata_value("CreationDate").removeprefix("D:")[:8]
            return datetime.strptime(made, "%Y%m%d").date().isoformat()
        return None

    def pictures(self) -> Iterator[PrintedPicture]:
        return iter(self._pictures)

    def pixels(self, picture: PrintedPicture, max_pixels: int) -> bytes:
        with closing(self._document[picture.page - 1]) as page:
            placed = next(p for p in placed_images(page, placement(page)) if p.box == picture.box)
            return render(page, placed, max_pixels)

    def _sheet(self, index: int) -> Sheet:
        with closing(self._document[index]) as page:
            place = placement(page)
            boxes = dict.fromkeys(placed.box for placed in placed_images(page, place))
            return Sheet(Box(0, 0, *page.get_size()), list(boxes), text_blocks(page, place))


def _characters(sheet: Sheet) -> int:
    return sum(block.styles.total() for block in sheet.blocks)


def _is_scan(sheet: Sheet) -> bool:
    is_filled = any(box.area > 0.6 * sheet.box.area for box in sheet.pictures)
    return is_filled and _characters(sheet) < _STAMP
