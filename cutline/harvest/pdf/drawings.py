"""Locate the vector drawings on a PDF page."""

from collections.abc import Sequence

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from scipy import ndimage

from cutline.harvest.pdf.boxes import Box
from cutline.harvest.pdf.characters import Place
from cutline.harvest.pdf.images import clip_paths
from cutline.harvest.pdf.text import Block

_GAP = 6  # points between the parts of one drawing
_MIN_SHAPES = 3  # shapes


def drawings(page: pdfium.PdfPage, place: Place, labels: Sequence[Block]) -> list[Box]:
    """Return the boxes of clusters of shapes, including the `labels` that lie among them."""
    whole, shapes = Box(0, 0, *page.get_size()), list[Box]()
    for each in page.get_objects([raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_SHADING]):
        left, bottom, right, top = each.get_bounds()
        corners, form = [(left, bottom), (right, top)], each.container
        while form is not None:
            corners, form = [form.get_matrix().on_point(*c) for c in corners], form.container
        box = Box.around(place(x, y) for x, y in corners) & whole
        for points in clip_paths(each) if each.container is None else ():
            box &= Box.around(place(x, y) for x, y in points)
        is_rule = box.height < 2 and box.width > 0.7 * whole.width
        if min(box.width, box.height) >= 0 and box.area < 0.8 * whole.area and not is_rule:
            shapes.append(box)
    scale = min(1.0, 1500 / max(whole.width, whole.height))
    covered, parts = (
        np.zeros((int(whole.height * scale) + 2, int(whole.width * scale) + 2), bool),
        [*shapes, *(b.box & whole for b in labels)],
    )
    for left, top, right, bottom in (box.scaled(scale) for box in parts):
        covered[
            int(top) : int(bottom + _GAP * scale) + 1, int(left) : int(right + _GAP * scale) + 1
        ] = True
    numbers, clusters = ndimage.label(covered)[0], dict[int, list[int]]()
    for index, box in enumerate(parts):
        if min(box.width, box.height) >= 0:
            clusters.setdefault(numbers[int(box.top * scale), int(box.left * scale)], []).append(
                index
            )
    bounds = (
        Box.around(corner for index in members for corner in (parts[index][:2], parts[index][2:]))
        for members in clusters.values()
        if sum(index < len(shapes) for index in members) >= _MIN_SHAPES
    )
    return [box for box in bounds if min(box.width, box.height) >= 36]
