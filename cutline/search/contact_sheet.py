"""A contact sheet of what a search has found."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps, PngImagePlugin

from cutline.core.errors import CutlineError
from cutline.corpus.listing import pictures_in
from cutline.search.indexing import Found

MOST = 400
_MARK = "cutline contact sheet"
_SIDE, _GAP, _LABEL = 224, 8, 36


def check_sheet(file: Path, count: int) -> None:
    if file.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise CutlineError(f"{file}: a contact sheet is a .png or a .jpg")
    if file.exists() and not _is_sheet(file):
        raise CutlineError(f"{file}: exists, and is no earlier sheet; choose a new name")
    if count > MOST:
        raise CutlineError(f"a contact sheet holds up to {MOST} pictures; lower top")


def draw_sheet(found: Sequence[Found], file: Path) -> None:
    """Best first, in rows. A picture that has gone since it was indexed leaves a gap."""
    small = {}
    for source in filter(Path.exists, {each.source for each in found}):
        names = {each.name for each in found if each.source == source}
        for picture in pictures_in(source, lambda name, _, names=names: name in names):  # type: ignore[misc]
            if (image := picture.decoded()) is not None:
                small[source, picture.name] = ImageOps.pad(image, (_SIDE, _SIDE), color="white")
    columns = min(len(found) or 1, max(5, math.ceil(math.sqrt(len(found)))))
    width, height = _SIDE + _GAP, _SIDE + _LABEL + _GAP
    size = _GAP + columns * width, _GAP + math.ceil(len(found) / columns) * height
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for place, each in enumerate(found):
        x, y = _GAP + place % columns * width, _GAP + place // columns * height
        if (image := small.get((each.source, each.name))) is not None:
            sheet.paste(image, (x, y))
        path = " ".join(each.path.split())[-100:]
        while font.getlength(path) > _SIDE:
            path = "..." + path[4:]
        pen.text((x, y + _SIDE + 2), f"{place + 1}.  {each.score:.3f}\n{path}", "black", font)
    file.parent.mkdir(parents=True, exist_ok=True)
    marks = PngImagePlugin.PngInfo()
    marks.add_text("comment", _MARK)
    sheet.save(file, comment=_MARK, pnginfo=marks)


def _is_sheet(file: Path) -> bool:
    with suppress(OSError), Image.open(file, formats=("PNG", "JPEG")) as image:
        return image.info.get("comment") in (_MARK, _MARK.encode())
    return False
