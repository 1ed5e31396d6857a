"""Find the pictures on a scanned page: the ink that is left when its text is taken away."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import cv2
import numpy as np

from cutline.harvest.pdf.boxes import Box

SIDE = 1000  # pixels along the page that the sizes below are for
_FAR, _EDGE = 45, 28  # grey levels from the paper's colour, and between neighbours
_SMALLEST = 55  # of a picture's shorter side
_CUTS = (1, 5, 17)  # the widths of the rules and shadows that are cut, in turn


def paper_colour(page: np.ndarray, lines: Sequence[Box]) -> np.ndarray:
    """Estimate the paper's colour from the background of most text lines."""
    shades = [np.percentile(_inside(page, line).reshape(-1, 3), 75, axis=0) for line in lines]
    order = np.argsort(np.sum(shades, 1))
    weights = np.cumsum([lines[place].width for place in order])
    return np.asarray(shades[order[weights.searchsorted(0.6 * weights[-1])]])


def is_on_paper(page: np.ndarray, line: Box, paper: np.ndarray) -> bool:
    """Whether a line is printed on the paper, rather than being part of a picture."""
    shade = np.percentile(_inside(page, line).reshape(-1, 3), 75, axis=0)
    return bool(np.abs(shade - paper).max() < _FAR)


def find_pictures(page: np.ndarray, lines: Sequence[Box], paper: np.ndarray) -> list[Box]:
    """Return the picture boxes of an upright (H, W, 3) page, given the `lines` on its paper."""
    smooth = cv2.GaussianBlur(page, (3, 3), 0)
    edges = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, _square(3)).max(2) > _EDGE
    ink = ((np.abs(smooth - paper).max(2) > _FAR) | edges) & ~_scanner_bed(smooth, edges)
    prose = np.zeros_like(ink)
    for line in lines:
        _inside(ink, Box(line.left - 2, line.top - 1, line.right + 2, line.bottom + 1))[:] = False
        _inside(prose, line)[:] = max(line.width, line.height) > 7 * min(line.width, line.height)
    closed = cv2.morphologyEx(ink.astype(np.uint8), cv2.MORPH_CLOSE, _square(3))
    parts = _merged(list(_components(closed, prose, _CUTS)), closed, prose)
    # Blurring, and taking edges, have each widened them by a pixel.
    parts = [Box(box.left + 2, box.top + 2, box.right - 2, box.bottom - 2) for box in parts]
    return [_above_its_caption(box, lines, ink) for box in parts if _is_picture(box, smooth, edges)]


def _above_its_caption(box: Box, lines: Sequence[Box], ink: np.ndarray) -> Box:
    """Trim a caption off a picture's box. A frame or the page's edge can enclose both."""
    for line in sorted(lines, key=lambda line: -line.top):
        above, band = box._replace(bottom=line.top - 2), box._replace(top=line.top)
        is_at_foot = 0 < band.height < 0.25 * box.height and line.shared_width(box) > 0
        is_solid = box.area > 0.75 * ink.size or _inside(ink, above).mean() > 0.65
        if is_at_foot and is_solid and _inside(ink, band._replace(bottom=line.bottom)).mean() < 0.3:
            box = above
    return box


def _scanner_bed(page: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return a mask of the scanner's bed: the dark, plain areas along the image's border."""
    dark = ((page.max(2) < 80) & ~edges).astype(np.uint8)
    _, labels = cv2.connectedComponents(dark, connectivity=4)
    sides = (labels[0], labels[-1], labels[:, 0], labels[:, -1])
    bed_labels = {
        int(n) for side in sides for n in np.flatnonzero(np.bincount(side) > 0.6 * len(side))
    }
    bed = np.isin(labels, list(bed_labels - {0})).astype(np.uint8)
    return np.asarray(cv2.dilate(bed, _square(7)) > 0)


def _components(ink: np.ndarray, prose: np.ndarray, cuts: Sequence[int]) -> Iterator[Box]:
    """Yield the boxes of the ink's connected components.

    One that contains body text is joined to a rule, a frame or the page's edge, so it is split
    further.
    """
    opened = cv2.morphologyEx(ink, cv2.MORPH_OPEN, _square(cuts[0]))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(opened)
    for number, (x, y, width, height, count) in enumerate(stats[1:].tolist(), 1):
        box = Box(x, y, x + width, y + height)
        if count < 40 or _is_rule(box):
            continue
        is_hollow = count < 0.2 * box.area and box.area > 0.75 * ink.size
        if not _holds_prose(box, prose) and not is_hollow:
            yield box
        elif cuts[1:]:
            yield from _components((labels == number).astype(np.uint8), prose, cuts[1:])


def _merged(boxes: list[Box], ink: np.ndarray, prose: np.ndarray) -> list[Box]:
    """Merge nearby boxes, since a drawing or a photograph with a white sky comes in pieces."""
    boxes = sorted(boxes, key=lambda box: -box.area)[:200]
    while True:
        for a, b in combinations(boxes, 2):
            gap = a.gap(b)
            is_solid = all(_is_large(each) and _inside(ink, each).mean() > 0.3 for each in (a, b))
            overlap = (a & b).area > 0.25 * min(a.area, b.area)
            if overlap or (gap < 14 and not is_solid and not _adds_prose(a, b, prose)):
                boxes = [a | b, *(box for box in boxes if box is not a and box is not b)]
                break
        else:
            return boxes


def _adds_prose(a: Box, b: Box, prose: np.ndarray) -> bool:
    return bool(_inside(prose, a | b).sum() > sum(_inside(prose, c).sum() for c in (a, b)) + 400)


def _holds_prose(box: Box, prose: np.ndarray) -> bool:
    return bool(_inside(prose, box).mean() > 0.12)


def _is_large(box: Box) -> bool:
    return min(box.width, box.height) >= _SMALLEST


def _is_rule(box: Box) -> bool:
    return max(box.width, box.height) > max(250, 9 * min(box.width, box.height))


def _is_picture(box: Box, page: np.ndarray, edges: np.ndarray) -> bool:
    """Whether a region is a picture, and not an ornament, an initial, a shadow or a tint."""
    inner = Box(box.left + 8, box.top + 8, box.right - 8, box.bottom - 8)
    is_big = _is_large(box) and box.area > 0.011 * SIDE**2 and not _is_rule(box)
    if not is_big or _inside(edges, inner).mean() > 0.02:
        return is_big
    is_soft = _inside(page, inner).std((0, 1)).max() > 15  # as fog is, or a calm sea
    return bool(is_soft) and max(box.width, box.height) < 2.5 * min(box.width, box.height)


def _inside(image: np.ndarray, box: Box) -> np.ndarray:
    left, top, right, bottom = (max(0, round(side)) for side in box)
    left, top = min(left, image.shape[1] - 1), min(top, image.shape[0] - 1)
    return image[top : max(bottom, top + 1), left : max(right, left + 1)]


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)
