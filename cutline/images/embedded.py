"""Captions stored inside image files."""

from defusedxml import ElementTree
from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

from cutline.images.decode import open_image

_DESCRIPTION = "{http://purl.org/dc/elements/1.1/}description"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_IPTC_CAPTION = (2, 120)
# What cameras and editors write when nobody typed a caption.
_FILLERS = frozenset({
    "olympus digital camera", "sony dsc", "digital camera", "minolta digital camera",
    "konica minolta digital camera", "samsung digital camera", "samsung camera pictures",
    "sanyo digital camera", "exif_jpeg_picture", "exif_jpeg_420", "default", "screenshot",
    "created with gimp",
})  # fmt: skip


def embedded_captions(data: bytes, max_pixels: int) -> list[bytes]:
    """The encoded captions of a file, most trusted first: XMP, IPTC, then EXIF."""
    with open_image(data, max_pixels) as image:
        exif = _exif(image)  # first, because a PNG's trailing chunks are only read by this
        return [text for text in (_xmp(image), _iptc(image), *exif) if text]


def is_filler(caption: str) -> bool:
    return caption.lower() in _FILLERS or caption.upper().startswith("DCIM")


def _xmp(image: Image.Image) -> bytes:
    try:
        root = ElementTree.fromstring(image.info.get("xmp", b"").strip(b"\0 \n"))
    except (ElementTree.ParseError, ValueError):
        return b""
    for element in root.iter():
        if text := element.get(_DESCRIPTION):
            return text.encode()
        if element.tag == _DESCRIPTION:
            texts = [node for node in element.iter() if (node.text or "").strip()]
            texts.sort(key=lambda node: node.get(_LANGUAGE) != "x-default")
            return (texts[0].text or "").encode() if texts else b""
    return b""


def _iptc(image: ImageFile.ImageFile) -> bytes:
    try:
        value = (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_CAPTION) or b""
    except (OSError, SyntaxError, ValueError):
        return b""
    return b" ".join(value) if isinstance(value, list) else value


def _exif(image: Image.Image) -> list[bytes]:
    exif = image.getexif()
    texts = []
    if isinstance(description := exif.get(ExifTags.Base.ImageDescription), str):
        texts.append(description.encode("latin-1", "replace"))  # undoes Pillow's decoding
    for tag in (ExifTags.Base.XPComment, ExifTags.Base.XPTitle):  # typed in Windows Explorer
        if isinstance(value := exif.get(tag), bytes):
            texts.append(value.decode("utf-16-le", "replace").encode())
    return texts
