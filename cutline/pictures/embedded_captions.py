"""Captions stored inside image files."""

import re

from defusedxml import ElementTree
from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

from cutline.pictures.decode import open_image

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
        return [
            text for text in (xmp_caption(image.info.get("xmp", b"")), _iptc(image), *exif) if text
        ]


def is_filler(caption: str) -> bool:
    return caption.lower() in _FILLERS or caption.upper().startswith("DCIM")


def xmp_caption(packet: bytes) -> bytes:
    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \n"))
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


def _is_cameras(description: str, exif: Image.Exif) -> bool:
    """Whether the camera wrote it: its own name, or one word that is not spelt as a name is.

    Phones note their mode there, as in hdr or _cuva. A person's word would be as in Saipan.
    """
    text = description.strip("\0 \t\r\n")
    maker = " ".join(str(exif.get(tag, "")) for tag in (ExifTags.Base.Make, ExifTags.Base.Model))
    own = {*re.findall(r"\w+", maker.lower()), "digital", "camera", "picture", "pictures"}
    is_code = re.fullmatch(r"[!-~]+", text) and not re.fullmatch(r"(?:[A-Z][a-z]+[.'-]?)+", text)
    return bool(is_code) or (text.isascii() and set(re.findall(r"\w+", text.lower())) <= own)


def _exif(image: Image.Image) -> list[bytes]:
    exif = image.getexif()
    texts = []
    description = exif.get(ExifTags.Base.ImageDescription)
    if isinstance(description, str) and not _is_cameras(description, exif):
        texts.append(description.encode("latin-1", "replace"))  # undoes Pillow's decoding
    for tag in (ExifTags.Base.XPComment, ExifTags.Base.XPTitle):  # typed in Windows Explorer
        if isinstance(value := exif.get(tag), bytes):
            texts.append(value.decode("utf-16-le", "replace").encode())
    return texts
