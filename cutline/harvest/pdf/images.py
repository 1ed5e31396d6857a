"""Locate the raster pictures on a PDF page, and render them."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from PIL import Image

from cutline.harvest.figures import BadDocumentError
from cutline.harvest.pdf.boxes import Box
from cutline.harvest.pdf.characters import Place
from cutline.pictures.decode import BadImageError

MAX_IMAGES = 5000  # on a page
_MIN_SIDE = 36  # points; smaller images are ornaments
_MAX_RENDERED = 2048  # pixels on the long side


@dataclass
class PlacedImage:
    """A raster picture as it is placed on a page, which may consist of several strips."""

    box: Box  # the visible part
    parts: list[pdfium.PdfImage]
    resolution: float  # pixels a point


def placement(page: pdfium.PdfPage) -> Place:
    """Return the map from PDF space to the displayed page, allowing for crop box and rotation."""
    left, bottom, right, top = page.get_bbox()
    turns: dict[int, Place] = {
        0: lambda x, y: (x - left, top - y),
        90: lambda x, y: (y - bottom, x - left),
        180: lambda x, y: (right - x, y - bottom),
        270: lambda x, y: (top - y, right - x),
    }
    return turns[page.get_rotation()]


def placed_images(page: pdfium.PdfPage, place: Place) -> list[PlacedImage]:
    """Return a page's pictures, rejoining any that the PDF writer cut into strips."""
    pictures: list[PlacedImage] = []
    for number, image in enumerate(_images(page, place)):
        if number >= MAX_IMAGES:
            raise BadDocumentError("oversized PDF", f"a page has over {MAX_IMAGES:,} images")
        pictures.append(image)
        while len(pictures) > 1 and _are_strips(*pictures[-2:]):
            last = pictures.pop()
            pictures[-1].box |= last.box
            pictures[-1].parts += last.parts
    large = [each for each in pictures if min(each.box.width, each.box.height) >= _MIN_SIDE]
    return [each for n, each in enumerate(large) if not _is_shadow(each, large[n + 1 : n + 2])]


def render(
    page: pdfium.PdfPage, box: Box, parts: Sequence[PlacedImage], max_pixels: int
) -> Image.Image:
    """Render a picture as printed, clipped and upright, but without text over its `parts`.

    With no parts, it is all that the page shows there.
    """
    images = [image for part in parts for image in part.parts]
    if sum(w * h for w, h in (image.get_px_size() for image in images)) > max_pixels:
        raise BadImageError("oversized image", f"over max_pixels ({max_pixels:,})")
    shown_objects = {ctypes.addressof(image.raw.contents) for image in images}
    for each in page.get_objects() if parts else ():
        is_shown = (
            each.type == raw.FPDF_PAGEOBJ_FORM
            or ctypes.addressof(each.raw.contents) in shown_objects
        )
        raw.FPDFPageObj_SetIsActive(each, is_shown)
    width, height = page.get_size()
    finest = max((part.resolution for part in parts), default=4.0)
    scale = min(finest, _MAX_RENDERED / max(box.width, box.height))
    scale = max(scale, 4 / min(box.width, box.height))
    margins = (box.left, height - box.bottom, width - box.right, box.top)
    return page.render(scale, crop=margins, draw_annots=False).to_pil().convert("RGB")


def _images(page: pdfium.PdfPage, place: Place) -> Iterator[PlacedImage]:
    # For each depth of nested forms: its matrix to page space, and what is visible of it.
    frames = [(pdfium.PdfMatrix(), Box(0, 0, *page.get_size()))]
    for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_FORM]):
        del frames[each.level + 1 :]
        outer, visible = frames[-1]
        for points in clip_paths(each):
            visible &= Box.around(place(*outer.on_point(x, y)) for x, y in points)
        matrix = each.get_matrix().multiply(outer)
        if not isinstance(each, pdfium.PdfImage):
            frames.append((matrix, visible))
            continue
        whole = Box.around(place(*matrix.on_point(x, y)) for x in (0, 1) for y in (0, 1))
        if (whole & visible).area:
            width, height = each.get_px_size()
            yield PlacedImage(whole & visible, [each], (width * height / whole.area) ** 0.5)


def clip_paths(item: pdfium.PdfObject) -> Iterator[list[tuple[float, float]]]:
    clip = raw.FPDFPageObj_GetClipPath(item)
    x, y = ctypes.c_float(), ctypes.c_float()
    for path in range(raw.FPDFClipPath_CountPaths(clip) if clip else 0):
        points = []
        for index in range(raw.FPDFClipPath_CountPathSegments(clip, path)):
            raw.FPDFPathSegment_GetPoint(raw.FPDFClipPath_GetPathSegment(clip, path, index), x, y)
            points.append((x.value, y.value))
        yield from [points] if points else []


def _is_shadow(image: PlacedImage, drawn_next: list[PlacedImage]) -> bool:
    """Whether an image is a drop shadow or glow: coarse and transparent, or covered by the next."""
    is_hidden = any((image.box & over.box).area > 0.8 * image.box.area for over in drawn_next)
    return is_hidden or (image.resolution < 1.1 and raw.FPDFPageObj_HasTransparency(image.parts[0]))


def _are_strips(first: PlacedImage, second: PlacedImage) -> bool:
    a, b = first.box, second.box
    stacked = abs(a.left - b.left) + abs(a.right - b.right) < 2 and abs(a.shared_height(b)) < 1
    abreast = abs(a.top - b.top) + abs(a.bottom - b.bottom) < 2 and abs(a.shared_width(b)) < 1
    is_thin = max(b.width / b.height, b.height / b.width) > 2.5  # two whole photos may touch too
    return (stacked or abreast) and is_thin and abs(first.resolution / second.resolution - 1) < 0.05
