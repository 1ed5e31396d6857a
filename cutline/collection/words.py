"""Prepare captions and queries for FTS5, SQLite's full-text search.

All that a user types is quoted, so none of it is taken for FTS5 syntax. A *designation* is a word
with both letters and digits, such as B-17, which people write with or without its punctuation.
"""

import re
import unicodedata
from typing import NamedTuple

COLUMNS = "text, joined, tokenize='porter unicode61 remove_diacritics 2'"
_STOP = set("a an and at by for from in is of on or the to with".split())
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff])")  # Thai, kana and Han
_COMPOUND = re.compile(r"\b[^\W_]+(?:[-‐‑–/.][^\W_]+)+")
_QUOTED = re.compile('["“„«]([^"“”«»]+)["“”»]')
_MOST_TERMS = 64
# Letters whose mark is no accent to Unicode, so that FTS5 would keep it.
_PLAIN = dict(zip("øłđðıßæœþ", "o l d d i ss ae oe th".split(), strict=True))
_FOLDED = str.maketrans(_PLAIN)


class Words(NamedTuple):
    """A query, parsed for full-text search."""

    matches: list[str]  # FTS5 queries, of which the first that finds anything counts
    is_exact: bool  # it has a quoted phrase, so nothing else will do


def indexed(text: str) -> tuple[str, str]:
    """Return a text's two FTS5 columns: the text, and its designations without punctuation.

    The second lets B17 find B-17.
    """
    text = unicodedata.normalize("NFKC", text)
    compounds = _COMPOUND.findall(text) if re.search(r"\d", text) else ()
    return _spaced(text), " ".join(_joined(each) for each in compounds if _has_digit(each))


def parse(query: str) -> Words:
    """Turn a query into FTS5 expressions to try in turn, and say if it has a quoted phrase.

    The first asks for all the words. The fallback asks only for those that look like names.
    """
    query = unicodedata.normalize("NFKC", query)
    phrases = [_phrase(each) for each in _QUOTED.findall(query) if re.search(r"[^\W_]", each)]
    words = [word for word in _QUOTED.sub(" ", query).split() if re.search(r"[^\W_]", word)]
    words = [re.sub(r"['’]s\W*$", "", word) or word for word in words[:_MOST_TERMS]]
    # `telling` omits stop words. A capital marks a name, except on the query's first word.
    telling = [word for word in words if word.lower() not in _STOP]
    names = [w for w in telling if _is_designation(w) or (w[0].isupper() and w != words[0])]
    tries = ([*phrases, *map(_term, required)] for required in (telling, names))
    return Words([" AND ".join(terms) for terms in tries if terms], bool(phrases))


def _term(word: str) -> str:
    """Return the FTS5 expression for a word. A designation also matches without punctuation."""
    if _is_designation(word):
        return f"({_phrase(word)} OR {_phrase(_joined(word))})"
    return _phrase(word)


def _phrase(text: str) -> str:
    """Quote a text as an FTS5 phrase."""
    return '"' + re.sub('["\0]', " ", _spaced(text)) + '"'


def _spaced(text: str) -> str:
    """Fold letters such as ø, and make each character of an unspaced script a separate token."""
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", text.lower().translate(_FOLDED))


def _joined(word: str) -> str:
    return re.sub(r"[\W_]", "", word)


def _has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))


def _is_designation(word: str) -> bool:
    return _has_digit(word) and any(map(str.isalpha, word))
