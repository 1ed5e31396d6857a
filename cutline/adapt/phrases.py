"""Short phrases cut from captions, which stand in for the queries that people type."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np
import regex

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# A letter of a script that has no spaces, a word of another, or a mark that ends a clause.
_PIECE = regex.compile(rf"(?V1){_UNSPACED}\p{{M}}*|[\w--{_UNSPACED}]+(?:['’-]\w+)*|[^\w\s]")
_IS_UNSPACED = regex.compile(_UNSPACED).match
_FILLER_SHARE = 0.2  # a word in more of the captions than this says little of any one
_LONGEST = 3  # words


def words_of(caption: str) -> list[str]:
    """Split a caption into lower-case words and punctuation. Unspaced scripts give letters."""
    return _PIECE.findall(unicodedata.normalize("NFC", caption).lower())


def common_phrases(captions: Sequence[Sequence[str]], most: int) -> list[str]:
    """Return up to `most` phrases that two or more pictures' captions have, commonest first.

    A phrase is a whole run of up to three words, between marks and words that are short or very
    common, so it needs no word list of any language.

    Args:
        captions: A list of captions for each picture.
    """
    words = list(map(_joined, captions))
    counts = Counter(word for picture_words in words for word in set(picture_words))

    def phrases(share: float) -> list[str]:
        fillers = {word for word, count in counts.items() if count > share * len(words)}
        phrase_counts = Counter(
            phrase for picture_words in words for phrase in set(_runs(picture_words, fillers))
        )
        ranked = sorted(phrase_counts.items(), key=lambda each: (-each[1], each[0]))
        return [_as_text(phrase) for phrase, count in ranked[:most] if count > 1]

    # If the captions name only a few kinds of thing, all words are common, so allow commoner ones.
    return phrases(_FILLER_SHARE) or phrases(0.6)


def phrase_matrix(phrases: Sequence[str], captions: Sequence[Sequence[str]]) -> np.ndarray:
    """Return a (phrases, pictures) mask of which pictures have a caption with each phrase."""
    place = {tuple(words_of(phrase)): row for row, phrase in enumerate(phrases)}
    holds = np.zeros((len(phrases), len(captions)), bool)
    for picture, picture_words in enumerate(map(_joined, captions)):
        runs = (
            tuple(picture_words[at : at + n + 1])
            for n in range(_LONGEST)
            for at in range(len(picture_words))
        )
        holds[[place[run] for run in runs if run in place], picture] = True
    return holds


def _joined(captions: Sequence[str]) -> list[str]:
    """List the words of a picture's captions, with a "." after each so that no phrase spans two."""
    return [word for text in captions for word in (*words_of(text), ".")]


def _runs(words: Sequence[str], fillers: set[str]) -> Iterator[tuple[str, ...]]:
    """Yield candidate phrases: the runs of words between fillers, short words and punctuation."""
    for tells, group in groupby(words, lambda word: word not in fillers and _is_long(word)):
        run = tuple(group)
        if tells and _IS_UNSPACED(run[0]):  # a word's ends are unknown, so any two letters are one
            yield from pairwise(run)
        elif tells and len(run) <= _LONGEST:
            yield run


def _is_long(word: str) -> bool:
    """Tell whether a word is long enough to be part of a phrase. A number never is.

    Latin, Greek and Cyrillic, which lie below U+0530, take more letters than other scripts do.
    """
    least = 1 if _IS_UNSPACED(word) else 4 if word[0] < "\u0530" else 2
    return len(word) >= least and not word.isdigit()


def _as_text(phrase: tuple[str, ...]) -> str:
    return ("" if all(map(_IS_UNSPACED, phrase)) else " ").join(phrase)
