"""Tell which way up a scanned page lies, and whether its text is set in vertical columns."""

import math
from collections.abc import Sequence
from statistics import median

import numpy as np
import regex
from PIL import Image

from cutline.harvest.pdf.boxes import Box
from cutline.harvest.scans.ocr import Ocr


def orientation(page: Image.Image, quads: np.ndarray, ocr: Ocr) -> tuple[float, bool]:
    """Return the anticlockwise angle that makes a page upright, and whether its text is vertical.

    Both come from the direction of most lines, and then from which way up those read best.
    """
    across, down = quads[:, 1] - quads[:, 0], quads[:, 3] - quads[:, 0]
    widths, heights = np.hypot(*across.T), np.hypot(*down.T)
    is_turned = heights[heights > 3 * widths].sum() > widths[widths > 3 * heights].sum()
    along, lengths, others = (down, heights, widths) if is_turned else (across, widths, heights)
    longest = [row for row in np.argsort(-lengths)[:25] if lengths[row] > 3 * others[row]]
    if not longest:
        return 0.0, False
    angle = median(math.degrees(math.atan2(*along[row, ::-1])) for row in longest)
    angle = round(angle, 1) if abs(angle - 90 * is_turned) > 0.25 else 90.0 * is_turned
    level = page.rotate(angle, Image.Resampling.BILINEAR, True)
    samples = []
    for quad in rotate_points(quads[longest[:3]], angle, page.size, level.size):
        box = Box.around(quad.tolist())
        samples.append(level.crop(box._replace(right=min(box.right, box.left + 10 * box.height))))
    flipped = [sample.rotate(180) for sample in samples]
    lead = sum(map(ocr.legibility, flipped)) - sum(map(ocr.legibility, samples))
    if lead > 2 * len(samples) * (not is_turned):
        angle, samples = angle + 180, flipped
    is_vertical = 2 * sum(_is_column(sample, ocr) for sample in samples) > len(samples)
    return angle - 90 * is_vertical, is_vertical


def _is_column(line: Image.Image, ocr: Ocr) -> bool:
    """Whether a line is a column of Chinese or Japanese that lies on its side.

    The recogniser reads those as well as it reads lines. But only a column's characters can still
    be read once each is rotated 90 degrees clockwise.
    """
    reading = ocr.read(line)
    places = [m.start() for m in regex.finditer(r"[\p{Han}\p{Hiragana}\p{Katakana}]", reading.text)]
    if len(places) < max(3, len(reading.text) / 2):
        return False
    pitch = max(1, round(float(np.median(np.diff(reading.centres[places])))))
    restacked = Image.new("RGB", (pitch * len(places), line.height), line.getpixel((0, 0)))
    margin = (line.height - pitch) // 2
    for number, centre in enumerate(reading.centres[places]):
        left = round(centre - pitch / 2)
        cell = line.crop((left, margin, left + pitch, margin + pitch))
        restacked.paste(cell.transpose(Image.Transpose.ROTATE_270), (number * pitch, margin))
    read_again = ocr.read(restacked).text
    return sum(reading.text[place] in read_again for place in places) > len(places) / 2


def rotate_points(
    points: np.ndarray, angle: float, size: Sequence[float], new_size: Sequence[float]
) -> np.ndarray:
    """Map points to where Pillow's `rotate` moves them."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    centred = points - np.divide(size, 2)
    return np.asarray(centred @ np.array([[cos, -sin], [sin, cos]]) + np.divide(new_size, 2))


def rotated_size(size: Sequence[float], angle: float) -> tuple[float, float]:
    cos, sin = abs(math.cos(math.radians(angle))), abs(math.sin(math.radians(angle)))
    return size[0] * cos + size[1] * sin, size[0] * sin + size[1] * cos
