"""The steps of cleaning that only change how a caption is spelt."""

import re
import string
import unicodedata
from functools import cache

_BRACKETS = {")": "(", "]": "[", "）": "（"}
_STROKED = str.maketrans("øØłŁđĐı", "oOlLdDi")


def drop_parentheses(text: str) -> str:
    """Remove bracketed text, including nested brackets. An unmatched bracket removes nothing."""
    kept: list[str] = []
    opened: list[tuple[str, int]] = []
    for piece in re.split(r"([()\[\]（）])", text):
        if opened and _BRACKETS.get(piece) == opened[-1][0]:
            del kept[opened.pop()[1] :]
            kept.append("\0")
            continue
        if piece in _BRACKETS.values():
            opened.append((piece, len(kept)))
        kept.append(piece)
    return re.sub(r" ?\0+(?=[\s.,;:!?]|$)|^\0+ ?", "", "".join(kept)).replace("\0", " ")


def drop_punctuation(text: str) -> str:
    """Remove punctuation.

    Marks inside a word (U.S., ship's, F-35, 1,000) are deleted, and other marks between two words
    become a space.
    """
    text = re.sub(r"(?<=\b[^\W\d])\.(?=[^\W\d]\b)|(?<=\w)['’](?=\w)|(?<=\d),(?=\d{3}\b)", "", text)
    text = re.sub(r"(?<=[^\W\d])[-‐‑–](?=\d)|(?<=\b[A-Z])/(?=[A-Z]\b|[A-Z]\d)", "", text)
    marked = "".join("\0" if _is_punctuation(character) else character for character in text)
    return re.sub(r"(?<=[^\s\0])\0+(?=[^\s\0])", " ", marked).replace("\0", "")


def drop_accents(text: str) -> str:
    """Remove accents from Latin and Greek letters. In other scripts, they are part of the word."""
    if text.isascii():
        return text
    apart = unicodedata.normalize("NFD", text.translate(_STROKED))
    return unicodedata.normalize(
        "NFC", re.sub("(?<=[A-Za-z\u0370-\u03ff])[\u0300-\u036f]+", "", apart)
    )


@cache
def _is_punctuation(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character).startswith("P")
