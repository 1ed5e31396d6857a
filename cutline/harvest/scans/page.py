"""Read one scanned page: turn it upright, find its pictures, and read the text beside them."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
from PIL import Image

from cutline.harvest.pdf.boxes import Box
from cutline.harvest.pdf.captions import Sheet
from cutline.harvest.pdf.text import UNREAD, Block
from cutline.harvest.scans import regions
from cutline.harvest.scans.lines import Body, as_block, paragraphs, tightened
from cutline.harvest.scans.ocr import Ocr

_READ_SIDE = 2600  # pixels along the page, at most, from which text is read
_REACH = 50  # points from a picture, within which text is read
_MOST_LINES = 14  # of a caption


@dataclass(frozen=True)
class Scan:
    """A page's contents in points, as it looks once turned upright."""

    sheet: Sheet
    size: tuple[int, int]  # of the image, in pixels
    angle: float  # degrees against the clock that turn it upright
    unit: float  # the image's pixels in a point
    is_page: bool  # rather than a photograph

    def on_image(self, box: Box) -> Box:
        """In the image's own pixels."""
        corners = np.array([(x, y) for x in box[::2] for y in box[1::2]]) * self.unit
        turned = _turned(corners, -self.angle, _turned_size(self.size, self.angle), self.size)
        return Box.around(turned.tolist()) & Box(0, 0, *self.size)

    def crop(self, image: Image.Image, box: Box) -> Image.Image:
        upright = image.rotate(self.angle, Image.Resampling.BICUBIC, True, fillcolor="white")
        left, top, right, bottom = (round(side * self.unit) for side in box)
        return upright.crop((left, top, right, bottom))

    def to_json(self) -> str:
        blocks = [[b.box, b.lines, b.style, b.styles.total(), b.upright] for b in self.sheet.blocks]
        return json.dumps(vars(self) | {"sheet": [self.sheet.box, self.sheet.pictures, blocks]})

    @classmethod
    def from_json(cls, text: bytes) -> "Scan":
        stored = json.loads(text)
        page, pictures, blocks = stored.pop("sheet")
        texts = [Block(Box(*b), own, Counter({tuple(s): n}), up) for b, own, s, n, up in blocks]
        return cls(Sheet(Box(*page), [Box(*b) for b in pictures], texts, is_scan=True), **stored)


def read_scan(image: Image.Image, ocr: Ocr) -> Scan:
    shrunk = min(1.0, _READ_SIDE / max(image.size))
    page = _scaled(image, shrunk)
    quads = ocr.find_lines(page)
    if not len(quads):
        return Scan(Sheet(Box(0, 0, *image.size), [], [], is_scan=True), image.size, 0, 1, False)
    angle = _angle(page, quads, ocr)
    upright = page.rotate(angle, Image.Resampling.BICUBIC, True, fillcolor=_border_colour(page))
    boxes = [Box.around(q.tolist()) for q in _turned(quads, angle, page.size, upright.size)]

    scale = regions.SIDE / max(upright.size)
    small = np.asarray(_scaled(upright, scale))
    paper = regions.paper_colour(small, [box.scaled(scale) for box in boxes])
    printed = [box for box in boxes if regions.is_on_paper(small, box.scaled(scale), paper)]
    found = regions.find_pictures(small, [box.scaled(scale) for box in printed], paper)
    pictures = [box.scaled(1 / scale) for box in found]

    grey = np.asarray(upright.convert("L"))
    lines = [own for b in boxes if b.width > 0.7 * b.height for own in tightened(grey, b)]
    body = Body.of(grouped := paragraphs(lines), max(page.size))
    blocks, unit = [], body.unit
    for own in grouped:
        block = as_block(own, [], body)
        gaps = [picture.scaled(1 / unit).gap(block.box) for picture in pictures]
        if min(gaps, default=0) < -0.7 * min(block.box.height, block.box.width) and len(own) < 3:
            continue  # a label or a sign in the picture
        if len(own) <= _MOST_LINES and min(gaps, default=_REACH) < _REACH:
            texts = [ocr.read_any(_line_image(upright, line)) for line in own]
            is_read = 2 * texts.count(None) < len(texts)
            block = as_block(own, list(filter(None, texts)) if is_read else [UNREAD], body)
        blocks.append(block)
    sheet = Sheet(
        Box(0, 0, upright.width / unit, upright.height / unit),
        sorted((p.scaled(1 / unit) for p in pictures), key=lambda box: (box.top, box.left)),
        blocks,
        is_scan=True,
    )
    # Much text on light paper or, for a plate, a picture with some text under it.
    is_text = len(lines) >= 8 and (np.abs(small - paper).max(2) < 30).mean() > 0.2
    is_plate = any(
        line.top > p.bottom - 2 and line.shared_width(p) > 0 for line in lines for p in pictures
    )
    is_page = bool(paper.min() > 120 and (is_text or is_plate))
    return Scan(sheet, image.size, angle, unit / shrunk, is_page)


def _angle(page: Image.Image, quads: np.ndarray, ocr: Ocr) -> float:
    """By the way that most of the text runs, and then by which way up it reads."""
    across, down = quads[:, 1] - quads[:, 0], quads[:, 3] - quads[:, 0]
    widths, heights = np.hypot(*across.T), np.hypot(*down.T)
    is_turned = heights[heights > 3 * widths].sum() > widths[widths > 3 * heights].sum()
    along, lengths, others = (down, heights, widths) if is_turned else (across, widths, heights)
    longest = [row for row in np.argsort(-lengths)[:25] if lengths[row] > 3 * others[row]]
    if not longest:
        return 0.0
    angle = median(math.degrees(math.atan2(*along[row, ::-1])) for row in longest)
    angle = round(angle, 1) if abs(angle - 90 * is_turned) > 0.25 else 90.0 * is_turned
    upright = page.rotate(angle, Image.Resampling.BILINEAR, True)
    lead = 0.0
    for quad in _turned(quads[longest[:3]], angle, page.size, upright.size):
        box = Box.around(quad.tolist())
        start = upright.crop(box._replace(right=min(box.right, box.left + 10 * box.height)))
        own, flipped = ocr.read(start), ocr.read(start.rotate(180))
        lead += flipped.merit - own.merit - 2 * (not is_turned)
    return angle + 180 * (lead > 0)


def _turned(
    points: np.ndarray, angle: float, size: Sequence[float], new_size: Sequence[float]
) -> np.ndarray:
    """Where Pillow's `rotate` takes them."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    centred = points - np.divide(size, 2)
    return np.asarray(centred @ np.array([[cos, -sin], [sin, cos]]) + np.divide(new_size, 2))


def _turned_size(size: Sequence[float], angle: float) -> tuple[float, float]:
    cos, sin = abs(math.cos(math.radians(angle))), abs(math.sin(math.radians(angle)))
    return size[0] * cos + size[1] * sin, size[0] * sin + size[1] * cos


def _border_colour(page: Image.Image) -> tuple[int, ...]:
    pixels = np.asarray(page)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    return tuple(np.median(border, 0).astype(int).tolist())


def _line_image(page: Image.Image, line: Box) -> Image.Image:
    room = 0.2 * line.height
    padded = Box(line.left - room, line.top - room, line.right + room, line.bottom + room)
    return page.crop(padded & Box(0, 0, *page.size))


def _scaled(image: Image.Image, scale: float) -> Image.Image:
    width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2.0)
