"""Read one scanned page: turn it upright, find its pictures, and read the text beside them."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_

import numpy as np
from PIL import Image

from cutline.harvest.pdf.boxes import Box
from cutline.harvest.pdf.captions import PageLayout
from cutline.harvest.pdf.text import Block
from cutline.harvest.scans import regions, tesseract
from cutline.harvest.scans.legibility import CYRILLIC, ILLEGIBLE
from cutline.harvest.scans.lines import BodyText, as_block, paragraphs, tighten_line
from cutline.harvest.scans.ocr import Ocr
from cutline.harvest.scans.orientation import orientation, rotate_points, rotated_size

_READ_SIDE = 2600  # pixels along the page, at most, from which text is read
_REACH = 50  # points from a picture, within which text is read
_MAX_LINES = 14  # of a caption


@dataclass(frozen=True)
class Scan:
    """A page's contents in points, as it looks once turned upright."""

    sheet: PageLayout
    size: tuple[int, int]  # of the image, in pixels
    angle: float  # anticlockwise degrees that turn it upright
    unit: float  # the image's pixels in a point
    is_page: bool  # rather than a photograph

    def on_image(self, box: Box) -> Box:
        """Convert a box from points on the upright page to pixels of the original image."""
        corners = np.array([(x, y) for x in box[::2] for y in box[1::2]]) * self.unit
        points = rotate_points(corners, -self.angle, rotated_size(self.size, self.angle), self.size)
        return Box.around(points.tolist()) & Box(0, 0, *self.size)

    def crop(self, image: Image.Image, box: Box) -> Image.Image:
        upright = image.rotate(self.angle, Image.Resampling.BICUBIC, True, fillcolor="white")
        left, top, right, bottom = (round(side * self.unit) for side in box)
        return upright.crop((left, top, right, bottom))

    def to_json(self) -> str:
        blocks = [[b.box, b.lines, b.style, b.styles.total(), b.unread] for b in self.sheet.blocks]
        return json.dumps(vars(self) | {"sheet": [self.sheet.box, self.sheet.pictures, blocks]})

    @classmethod
    def from_json(cls, text: bytes) -> "Scan":
        stored = json.loads(text)
        page, pictures, blocks = stored.pop("sheet")
        texts = [
            Block(Box(*box), lines, Counter({tuple(style): count}), unread=unread)
            for box, lines, style, count, unread in blocks
        ]
        return cls(
            PageLayout(Box(*page), [Box(*b) for b in pictures], texts, is_scan=True), **stored
        )


def read_scan(image: Image.Image, ocr: Ocr) -> Scan:
    """Deskew a page's image, find its pictures, and read the text near them."""
    shrunk = min(1.0, _READ_SIDE / max(image.size))
    page = _scaled(image, shrunk)
    quads = ocr.find_lines(page)
    if not len(quads):
        return Scan(
            PageLayout(Box(0, 0, *image.size), [], [], is_scan=True), image.size, 0, 1, False
        )
    angle, is_vertical = orientation(page, quads, ocr)
    upright = page.rotate(angle, Image.Resampling.BICUBIC, True, fillcolor=_border_colour(page))
    boxes = [Box.around(q.tolist()) for q in rotate_points(quads, angle, page.size, upright.size)]

    scale = regions.SIDE / max(upright.size)
    small = np.asarray(_scaled(upright, scale))
    paper = regions.paper_colour(small, [box.scaled(scale) for box in boxes])
    printed = [box for box in boxes if regions.is_on_paper(small, box.scaled(scale), paper)]
    small_boxes = regions.find_pictures(small, [box.scaled(scale) for box in printed], paper)
    pictures = [box.scaled(1 / scale) for box in small_boxes]

    lines = _lines(upright, boxes)
    # Rotated anticlockwise, columns of vertical text lie as lines do, the first at the top.
    sideways = upright.transpose(Image.Transpose.ROTATE_90) if is_vertical else upright
    tall = [_on_its_side(box, upright.width) for box in boxes if box.height > 2 * box.width]
    columns = _lines(sideways, tall) if is_vertical else []
    body = BodyText.of(paragraphs(columns or lines), max(page.size))
    unit, width = body.unit, upright.width
    blocks = list(_blocks(upright, lines, pictures, body, ocr))
    for block in _blocks(sideways, columns, [_on_its_side(p, width) for p in pictures], body, ocr):
        left, top, right, bottom = block.box
        block.box = Box(width / unit - bottom, left, width / unit - top, right)
        blocks.append(block)
    sheet = PageLayout(
        Box(0, 0, upright.width / unit, upright.height / unit),
        sorted((p.scaled(1 / unit) for p in pictures), key=lambda box: (box.top, box.left)),
        blocks,
        is_scan=True,
    )
    # Much text on light paper or, for a plate, a picture with some text under it.
    is_text = len(lines) + len(columns) >= 8 and (np.abs(small - paper).max(2) < 30).mean() > 0.2
    is_plate = any(
        line.top > p.bottom - 2 and line.shared_width(p) > 0 for line in lines for p in pictures
    )
    is_page = bool(paper.min() > 120 and (is_text or is_plate))
    return Scan(sheet, image.size, angle, unit / shrunk, is_page)


def _lines(page: Image.Image, boxes: Sequence[Box]) -> list[Box]:
    grey = np.asarray(page.convert("L"))
    return [
        line for box in boxes if box.width > 0.7 * box.height for line in tighten_line(grey, box)
    ]


def _on_its_side(box: Box, page_width: float) -> Box:
    """Map a box to its place after the page is rotated 90 degrees anticlockwise."""
    return Box(box.top, page_width - box.right, box.bottom, page_width - box.left)


def _blocks(
    page: Image.Image, lines: Sequence[Box], pictures: Sequence[Box], body: BodyText, ocr: Ocr
) -> Iterator[Block]:
    """Yield the page's paragraphs, in points. Only those that may be captions are read by OCR."""
    grouped = paragraphs(lines)

    @cache
    def script_of_page() -> str | None:
        """Detect the script of the longest paragraph, as a few words may not be enough."""
        longest = max(grouped, key=lambda paragraph: sum(line.width for line in paragraph))
        return tesseract.script_of(_padded_crop(page, reduce(or_, longest[:_MAX_LINES]), 5))

    for paragraph in grouped:
        block = as_block(paragraph, [], body)
        gaps = [picture.scaled(1 / body.unit).gap(block.box) for picture in pictures]
        gap = min(gaps, default=_REACH)
        if gap < -0.7 * min(block.box.height, block.box.width) and len(paragraph) < 3:
            continue  # a label or a sign in the picture
        if len(paragraph) <= _MAX_LINES and gap < _REACH:
            whole = _padded_crop(page, reduce(or_, paragraph), 0.2 * paragraph[0].height)
            images = [_padded_crop(page, line, 0.2 * line.height) for line in paragraph]
            texts, script = ocr.read_block(whole, images)
            block = as_block(paragraph, texts, body)
            if script == ILLEGIBLE and whole.width < 1.5 * images[0].height:
                block.lines, script = [], ""  # a speck, or a letter that labels a part
            elif script in (ILLEGIBLE, CYRILLIC):
                script = tesseract.script_of(whole) or script_of_page() or script
            block.unread = script
        yield block


def _border_colour(page: Image.Image) -> tuple[int, ...]:
    pixels = np.asarray(page)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    return tuple(np.median(border, 0).astype(int).tolist())


def _padded_crop(page: Image.Image, box: Box, padding: float) -> Image.Image:
    padded = Box(box.left - padding, box.top - padding, box.right + padding, box.bottom + padding)
    return page.crop(padded & Box(0, 0, *page.size))


def _scaled(image: Image.Image, scale: float) -> Image.Image:
    width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2.0)
