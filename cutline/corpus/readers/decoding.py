"""Bytes as text, and names in a form in which they compare."""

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
    """Its message goes after a file's name."""


def decode_text(
    data: bytes, encoding: str | None = None, among: Sequence[str] = IN_CAPTIONS
) -> tuple[str, str]:
    """The text and its encoding. A byte-order mark wins over the one that is given."""
    if not encoding or data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        found = chardet.detect(
            data, max_bytes=max(1, len(data)), include_encodings=among, prefer_superset=True
        )["encoding"]
        encoding = "utf-8" if not found or _is_mostly_utf8(data, found) else found
    encoding = codecs.lookup(encoding).name
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except UnicodeDecodeError as error:
        line = len(re.findall(r"\r\n?|\n", data[: error.start].decode(encoding, "replace"))) + 1
        raise BadTextError(
            f"line {line} is not in {encoding}, for it has the byte {data[error.start]:#04x}; "
            "retype that character or, if the whole file is in another encoding, set encoding"
        ) from None


def _is_mostly_utf8(data: bytes, found: str) -> bool:
    """A code page takes any bytes, so one stray byte would have all the rest misread."""
    if found.lower().startswith("utf"):
        return False
    odd = _NOT_ASCII.findall(data.decode("utf-8", "replace"))
    return 2 * odd.count("\ufffd") <= len(odd) and not _is_asian(found)


def _is_asian(encoding: str) -> bool:
    """Many of their pairs of bytes are UTF-8 by chance."""
    return codecs.lookup(encoding).name in (*_ASIAN, "euc_jp", "big5hkscs", "euc_jis_2004")


def name_key(name: str) -> str:
    """The same for a name in any letter case, as Windows types it and as macOS stores it."""
    return unicodedata.normalize("NFC", name).casefold()
