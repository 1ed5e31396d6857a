"""A picture's date, creator, rights and keywords, as its XMP, IPTC and EXIF give them."""

from contextlib import suppress

from defusedxml import ElementTree
from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

from cutline.pictures.decode import open_image

EncodedFields = dict[str, list[bytes]]  # IPTC and EXIF seldom say what their text encoding is

DATE, CREATOR, CREDIT, RIGHTS, KEYWORDS = "Date taken", "Creator", "Credit", "Rights", "Keywords"
_DC, _ADOBE = "{http://purl.org/dc/elements/1.1/}", "{http://ns.adobe.com/"
_ITEM = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
_XMP = {  # the most trusted first
    f"{_ADOBE}photoshop/1.0/}}DateCreated": DATE,
    f"{_ADOBE}exif/1.0/}}DateTimeOriginal": DATE,
    f"{_DC}creator": CREATOR,
    f"{_ADOBE}photoshop/1.0/}}Credit": CREDIT,
    f"{_DC}rights": RIGHTS,
    f"{_ADOBE}xap/1.0/rights/}}UsageTerms": "Usage terms",
    f"{_DC}subject": KEYWORDS,
}
_IPTC = {(2, 55): DATE, (2, 80): CREATOR, (2, 110): CREDIT, (2, 116): RIGHTS, (2, 25): KEYWORDS}


def embedded_fields(data: bytes, max_pixels: int) -> EncodedFields:
    """Read each metadata field's values. XMP overrides IPTC, which overrides EXIF."""
    fields: EncodedFields = {}
    with open_image(data, max_pixels) as image:
        for read in (_exif, _iptc, lambda opened: xmp_fields(opened.info.get("xmp", b""))):
            with suppress(Exception):  # damaged metadata raises many kinds, and the pixels are good
                fields |= {name: values for name, values in read(image).items() if any(values)}
    return fields


def xmp_fields(packet: bytes) -> EncodedFields:
    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \n"))
    except (ElementTree.ParseError, ValueError):
        return {}
    fields: EncodedFields = {}
    for tag, name in _XMP.items():
        texts = [element.get(tag) for element in root.iter()]
        for element in root.iter(tag):
            items = [item.text for item in element.iter(_ITEM)] or [element.text]
            texts += items if name in (CREATOR, KEYWORDS) else items[:1]  # or they are translations
        if values := [text.encode() for text in texts if text and text.strip()]:
            fields.setdefault(name, values)
    return fields


def _iptc(image: ImageFile.ImageFile) -> EncodedFields:
    records = IptcImagePlugin.getiptcinfo(image) or {}
    values = {name: records.get(key) or [] for key, name in _IPTC.items()}
    return {name: each if isinstance(each, list) else [each] for name, each in values.items()}


def _exif(image: Image.Image) -> EncodedFields:
    exif, tags = image.getexif(), ExifTags.Base
    texts = {
        DATE: exif.get_ifd(ExifTags.IFD.Exif).get(tags.DateTimeOriginal),
        CREATOR: exif.get(tags.Artist),
        RIGHTS: exif.get(tags.Copyright),
    }
    fields = {  # Pillow has decoded them as Latin-1
        name: [text.encode("latin-1", "replace").strip(b"\0 ")]
        for name, text in texts.items()
        if isinstance(text, str)
    }
    for name, tag in ((CREATOR, tags.XPAuthor), (KEYWORDS, tags.XPKeywords)):  # Windows Explorer's
        if isinstance(value := exif.get(tag), bytes):
            parts = value.decode("utf-16-le", "replace").strip("\0").split(";")
            fields[name] = [part.encode() for part in parts]
    return fields
