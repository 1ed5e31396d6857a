"""Decode bytes of unknown encoding, and normalise file names for comparison."""

import codecs
import re
import unicodedata
from collections.abc import Sequence

import chardet

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ASIAN = ("cp932", "gb18030", "big5", "cp949")
# What people's programs write. Among all that chardet knows, a rare one often wins by chance, and
# a few words tell too little to choose among the code pages of Latin letters.
IN_CAPTIONS = (*_UNICODE, *_ASIAN, "cp1252", "cp1251")
IN_FILES = (
    *IN_CAPTIONS,
    *"mac-roman koi8-r euc-jp cp874 cp1250 cp1253 cp1254 cp1255 cp1256 cp1257".split(),
)
IN_ZIP_NAMES = ("utf-8", "cp437", "cp866", *_ASIAN)
_NOT_ASCII = re.compile(r"[^\0-\x7f]")


class BadTextError(Exception):
    """Bytes that cannot be decoded. The message is worded to follow a file's name."""


def decode_text(
    data: bytes, encoding: str | None = None, among: Sequence[str] = IN_CAPTIONS
) -> tuple[str, str]:
    """Return the decoded text and its encoding. A byte-order mark overrides `encoding`."""
    if not encoding or data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        detected = chardet.detect(
            data, max_bytes=max(1, len(data)), include_encodings=among, prefer_superset=True
        )["encoding"]
        encoding = "utf-8" if not detected or _is_mostly_utf8(data, detected) else detected
    encoding = codecs.lookup(encoding).name
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except UnicodeDecodeError as error:
        line = len(re.findall(r"\r\n?|\n", data[: error.start].decode(encoding, "replace"))) + 1
        raise BadTextError(
            f"line {line} is not in {encoding}: it has the byte {data[error.start]:#04x}; "
            "retype that character or, if the whole file is in another encoding, set encoding"
        ) from None


def _is_mostly_utf8(data: bytes, detected: str) -> bool:
    """Whether data is UTF-8 apart from a few stray bytes.

    A code page accepts any bytes, so one stray byte would otherwise cause all the rest to be
    misread.
    """
    if detected.lower().startswith("utf"):
        return False
    odd = _NOT_ASCII.findall(data.decode("utf-8", "replace"))
    return 2 * odd.count("\ufffd") <= len(odd) and not _is_asian(detected)


def _is_asian(encoding: str) -> bool:
    """Whether an encoding is East Asian. Many byte pairs in those are valid UTF-8 by chance."""
    return codecs.lookup(encoding).name in (*_ASIAN, "euc_jp", "big5hkscs", "euc_jis_2004")


def name_key(name: str) -> str:
    """Normalise a file name's letter case and Unicode form, which Windows and macOS vary."""
    return unicodedata.normalize("NFC", name).casefold()
