"""Strip a picture file's metadata, so that editing its caption does not change its hash."""

import re
import struct

from cutline.pictures.decode import MAX_PIXELS, open_image

_SEGMENT = re.compile(rb"(?s)\xff+([^\xff\xda])(..)")  # of a JPEG, before its first scan
_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_METADATA = (b"tEXt", b"zTXt", b"iTXt", b"eXIf", b"tIME")


def without_metadata(data: bytes, max_pixels: int = MAX_PIXELS) -> bytes:
    """Return a JPEG or PNG without its metadata. For other formats, return the pixels."""
    if data.startswith(b"\xff\xd8"):
        kept, at = [data[:2]], 2
        while segment := _SEGMENT.match(data, at):
            end = segment.start(2) + max(2, int.from_bytes(segment[2]))
            if not (b"\xe1" <= segment[1] <= b"\xef" or segment[1] == b"\xfe"):
                kept.append(data[at:end])
            at = end
        return b"".join(kept) + data[at:]
    if data.startswith(_PNG):
        kept, at = [_PNG], len(_PNG)
        while at + 8 <= len(data):
            length, kind = struct.unpack_from(">I4s", data, at)
            if kind not in _PNG_METADATA:
                kept.append(data[at : at + 12 + length])
            at += 12 + length
        return b"".join(kept)
    with open_image(data, max_pixels) as image:
        return image.tobytes()
