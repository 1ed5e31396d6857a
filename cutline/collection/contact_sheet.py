"""Draw a search's hits as a contact sheet: a grid of labelled thumbnails in one image."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps, PngImagePlugin

from cutline.collection.query import Hit
from cutline.core.errors import CutlineError
from cutline.pictures.decode import BadImageError, decode_reduced, open_image

MOST = 400  # pictures on a sheet
_MARK = "cutline contact sheet"  # in a file's metadata, it shows that the file may be replaced
_SIDE, _GAP, _LABEL = 224, 8, 36  # in pixels: a thumbnail, the gap, and the label's height


def check_sheet(file: Path, count: int) -> None:
    """Raise unless a sheet of `count` pictures can be written, replacing only an earlier sheet."""
    if file.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise CutlineError(f"{file}: a contact sheet is a .png or a .jpg")
    if file.exists() and not _is_sheet(file):
        raise CutlineError(f"{file}: exists, and is no earlier sheet; choose a new name")
    if count > MOST:
        raise CutlineError(f"a contact sheet holds up to {MOST} pictures; lower top")


def draw_sheet(hits: Sequence[Hit], read: Callable[[Hit], bytes], file: Path) -> None:
    """Draw the hits in a grid, best first. A picture that can no longer be read leaves a gap."""
    columns = min(len(hits) or 1, max(5, math.ceil(math.sqrt(len(hits)))))
    width, height = _SIDE + _GAP, _SIDE + _LABEL + _GAP
    size = _GAP + columns * width, _GAP + math.ceil(len(hits) / columns) * height
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for place, each in enumerate(hits):
        x, y = _GAP + place % columns * width, _GAP + place // columns * height
        with suppress(BadImageError, CutlineError), open_image(read(each)) as image:
            small = decode_reduced(image, (_SIDE, _SIDE))
            sheet.paste(ImageOps.pad(small, (_SIDE, _SIDE), color="white"), (x, y))
        path = " ".join(each.path.split())[-100:]
        while font.getlength(path) > _SIDE:
            path = "..." + path[4:]
        pen.text((x, y + _SIDE + 2), f"{place + 1}.  {each.score or 0:.3f}\n{path}", "black", font)
    file.parent.mkdir(parents=True, exist_ok=True)
    marks = PngImagePlugin.PngInfo()
    marks.add_text("comment", _MARK)
    sheet.save(file, comment=_MARK, pnginfo=marks)


def _is_sheet(file: Path) -> bool:
    with suppress(OSError), Image.open(file, formats=("PNG", "JPEG")) as image:
        return image.info.get("comment") in (_MARK, _MARK.encode())
    return False
