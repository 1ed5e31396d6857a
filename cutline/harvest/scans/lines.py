"""Group the lines that OCR detected into text blocks like those of a PDF."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

from cutline.harvest.pdf.boxes import Box
from cutline.harvest.pdf.text import Block

_BODY_POINTS = 10


def ink_of(grey: np.ndarray) -> np.ndarray:
    """Binarise a line's image so that print is 1, whether it is dark on light or the reverse."""
    ink = cv2.threshold(grey, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
    return np.asarray(1 - ink if ink.mean() > 0.6 else ink)


def letter_rows(ink: np.ndarray) -> tuple[int, int]:
    """Return the pixel rows of a line's x-height and of its baseline."""
    rows = ink.mean(1)
    dense = np.flatnonzero(rows > 0.45 * np.percentile(rows[1:-1] if len(rows) > 4 else rows, 80))
    runs = np.split(dense, np.flatnonzero(np.diff(dense) > 0.2 * len(rows) + 1) + 1)
    longest = max(runs, key=len)
    return (int(longest[0]), int(longest[-1]) + 1) if len(longest) else (0, 0)


def tighten_line(grey: np.ndarray, line: Box) -> Iterator[Box]:
    """Shrink a line's box to its ink, and split it at gaps as wide as a gutter.

    Its height is twice that of its small letters, which descenders and accents do not change.
    """
    left, top, right, bottom = (max(0, round(side)) for side in line)
    if (pixels := grey[top:bottom, left:right]).size < 16:
        return
    low, high = letter_rows(ink := ink_of(pixels))
    if low == high:
        return
    small = max(high - low, 0.2 * len(ink))
    columns = np.flatnonzero(ink[low:high].any(0))
    for run in np.split(columns, np.flatnonzero(np.diff(columns) > 4 * small) + 1):
        if len(run):
            yield Box(
                left + int(run[0]),
                top + high - 1.55 * small,
                left + int(run[-1]) + 1,
                top + high + 0.45 * small,
            )


def paragraphs(lines: Sequence[Box]) -> list[list[Box]]:
    """Group lines into paragraphs by their spacing, size and alignment."""
    groups: list[list[Box]] = []
    for line in sorted(lines, key=lambda line: (line.top, line.left)):
        if above := [group for group in groups if _continues(group, line)]:
            above[-1].append(line)
        else:
            groups.append([line])
    return [part for group in groups for part in _cut_at_spaces(group)]


def _cut_at_spaces(lines: list[Box]) -> Iterator[list[Box]]:
    """Split a paragraph at wide line gaps, which show only against the lines after them."""
    pitches = np.diff([line.bottom for line in lines])
    start = 0
    for place, pitch in enumerate(pitches, 1):
        if len(after := pitches[place : place + 3]) and pitch > 1.25 * np.median(after):
            yield lines[start:place]
            start = place
    yield lines[start:]


def _continues(lines: Sequence[Box], line: Box) -> bool:
    last, size = lines[-1], max(line.height, *(each.height for each in lines[-3:]))
    pitch = line.bottom - last.bottom
    usual = (last.bottom - lines[0].bottom) / (len(lines) - 1) if len(lines) > 1 else None
    is_next = 0.5 * size < pitch < (1.3 * usual if usual else 2.1 * size)
    left, right = line.left - last.left, line.right - last.right
    is_aligned = abs(left) < 3 * size or abs(left + right) < 3 * size
    is_wrapped = abs(right) < size and min(line.width, last.width) > 0.5 * max(
        line.width, last.width
    )
    # A short line may be in capitals, which measure as larger.
    least = 0.74 if min(line.width, last.width) > 9 * size else 0.55
    is_alike = min(line.height, last.height) > least * max(line.height, last.height)
    return is_next and is_alike and (is_aligned or is_wrapped) and line.shared_width(last) > 0


class BodyText(NamedTuple):
    """The line height and spacing of a page's body text, in pixels."""

    height: float
    spacing: float | None

    @classmethod
    def of(cls, blocks: Sequence[Sequence[Box]], side: float) -> "BodyText":
        """Measure the body text.

        With too few lines, assume a usual size for the page's long `side`.
        """
        long = [line for block in blocks for line in block if line.width > 8 * line.height]
        if len(long) < 12:
            return cls(side / 72, None)
        spacings = [b.bottom - a.bottom for block in blocks for a, b in pairwise(block)]
        return cls(median(line.height for line in long), median(spacings) if spacings else None)

    @property
    def unit(self) -> float:
        """The pixels per point, from the text's size, as a scan's stated DPI is unreliable."""
        return self.height / _BODY_POINTS


def as_block(lines: Sequence[Box], texts: Sequence[str], body: BodyText) -> Block:
    """Convert lines to a block measured in points.

    The font size comes from the line spacing where possible, and a size close to the body's is
    rounded to it.
    """
    height = median(line.height for line in lines)
    ratio, slack = height / body.height / (1.4 if " ".join(texts).isupper() else 1), 0.14
    if len(lines) > 2 and body.spacing:
        ratio, slack = (lines[-1].bottom - lines[0].bottom) / (len(lines) - 1) / body.spacing, 0.07
    size = _BODY_POINTS * (1 if abs(ratio - 1) < slack else ratio)
    box = Box.around(corner for line in lines for corner in (line[:2], line[2:]))
    characters = max(1, round(sum(2 * line.width for line in lines) / height))
    styles = Counter({("", round(float(size), 1)): characters})
    return Block(box.scaled(1 / body.unit), list(texts), styles)
