"""Captions stored inside image files."""

import re

from defusedxml import ElementTree
from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

from cutline.pictures.decode import open_image

_DESCRIPTION = "{http://purl.org/dc/elements/1.1/}description"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_IPTC_CAPTION = (2, 120)
# What cameras, scanners and editors write when nobody typed a caption.
_FILLERS = re.compile(
    r"my beautiful picture|default|screenshot|untitled|no (?:title|description|caption)"
    r"|(?:image )?description|(?:user )?comments?|ascii|unknown|exif[ _]\w+(?: \w+)?|dcim.*"
    r"|(?:created|processed|edited|made) (?:with|by|using) (?:the )?"
    r"(?:gimp|vsco(?:cam)?|snapseed|picsart|moldiv|rookie(?: cam)?|focos)(?: with \S+ preset)?\.?"
    r"|(?:lead technologies inc|intel\(r\) jpeg library|creator: gd-jpeg|maker:\S+,date:).*"
    r"|file written by adobe photoshop.*|acd systems digital imaging|applemark"
    r"|scanned (?:image|document|picture)|scanned (?:with|by) camscanner"
    r"|<[^<>]*(?:samsung|digimax|kenox|vluu)[^<>]*>"
    r"|(?:img|dsc[fn]?|pict|imag|sdc|mvc|p)[-_ ]?\d{4,}(?:\.\w+)?"
)
# Of these words alone, with a model's number at most, cameras make their own descriptions.
_MAKERS = frozenset(
    "agfa agfaphoto aiptek benq canon casio concord dji epson fuji fujifilm ge gopro hp jenoptik "
    "jvc kodak konica kyocera leica lg maginon medion minolta mustek nikon olympus panasonic "
    "pentacon pentax polaroid praktica premier ricoh rollei samsung sanyo sharp sigma sony "
    "toshiba traveler trust vivitar yakumo".split()
)
_DEVICE_WORDS = frozenset(
    "digital still video camera camcorder cam dsc dv csc picture pictures photo image jpeg "
    "mega megapixel pixel pixels mp zoom techwin imaging optical co ltd corp inc".split()
)


def embedded_captions(data: bytes, max_pixels: int) -> list[bytes]:
    """Return a file's captions as undecoded bytes, most trusted first: XMP, IPTC, then EXIF."""
    with open_image(data, max_pixels) as image:
        exif = _exif(image)  # first, because a PNG's trailing chunks are only read by this
        return [
            text for text in (xmp_caption(image.info.get("xmp", b"")), _iptc(image), *exif) if text
        ]


def is_filler(caption: str) -> bool:
    """Whether a caption is a device's or program's default, such as MEDION DIGITAL CAMERA."""
    text = " ".join(caption.replace("\0", " ").split())
    words = re.findall(r"\w+", text.lower())
    others = [word for word in words if word not in _DEVICE_WORDS and word not in _MAKERS]
    names = [word for word in others if not re.fullmatch(r"[a-z]{0,3}\d{1,4}[a-z]{0,2}", word)]
    is_device = not {"digital", "dsc", "csc", "techwin", "camcorder", "pictures"}.isdisjoint(words)
    # Makers are too many to list, but write in capitals. A person puts an article or a verb too.
    is_brand = re.fullmatch(r"(?!(?:A|AN|THE|MY|OLD|NEW) )\S+ DIGITAL (?:STILL )?CAMERA", text)
    is_maker = text.isupper() and not others and not _MAKERS.isdisjoint(words)
    return bool(
        _FILLERS.fullmatch(text.lower()) or (is_device and not names) or is_brand or is_maker
    )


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


def _is_camera_default(description: str, exif: Image.Exif) -> bool:
    """Whether the camera wrote a description: its own name, or a single code word.

    Phones note their mode there, as in hdr or _cuva. A person's word would be as in Saipan.
    """
    text = description.strip("\0 \t\r\n")
    maker = " ".join(str(exif.get(tag, "")) for tag in (ExifTags.Base.Make, ExifTags.Base.Model))
    camera_words = {*re.findall(r"\w+", maker.lower()), "digital", "camera", "picture", "pictures"}
    is_code = re.fullmatch(r"[!-~]+", text) and not re.fullmatch(r"(?:[A-Z][a-z]+[.'-]?)+", text)
    return bool(is_code) or (
        text.isascii() and set(re.findall(r"\w+", text.lower())) <= camera_words
    )


def _exif(image: Image.Image) -> list[bytes]:
    exif = image.getexif()
    texts = []
    description = exif.get(ExifTags.Base.ImageDescription)
    if isinstance(description, str) and not _is_camera_default(description, exif):
        texts.append(description.encode("latin-1", "replace"))  # undoes Pillow's decoding
    for tag in (ExifTags.Base.XPComment, ExifTags.Base.XPTitle):  # typed in Windows Explorer
        if isinstance(value := exif.get(tag), bytes):
            texts.append(value.decode("utf-16-le", "replace").encode())
    return texts
