"""Put text in Hebrew, Arabic and the other right-to-left scripts into reading order.

A PDF holds glyphs at places. Producers draw them in any order, and PDFium reverses some runs and
mirrors some brackets, so only the places can be trusted. The glyphs of a line are sorted from
left to right, and Unicode's bidirectional algorithm (UAX #9) is then undone.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np
import regex

from cutline.harvest.pdf.boxes import Box
from cutline.harvest.pdf.characters import SPACE, Character

RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_MARK = regex.compile(r"[\p{Mn}\u200c\u200d]")
_CONTROL = regex.compile(r"\p{Bidi_Control}")
_OPENING, _CLOSING = "([{«\u2039", ")]}»\u203a"
_MIRRORED = str.maketrans(_OPENING + _CLOSING, _CLOSING + _OPENING)
# The patterns below match a line's classes, one letter for each character. Any other is a space.
_CLASSES = {"L": "L", "R": "R", "AL": "R", "EN": "9", "AN": "9", "CS": ",", "ES": "-", "ET": "%"}
_LATIN_RUN = r"(?:9+(?:[,-]9+)*-?)?L(?:(?:[^R()]|\([^R()]*\))*(?:[L9]|9%|\([^R()]*\)))?"
_IN_HEBREW = regex.compile(rf"{_LATIN_RUN}|%*9+(?:[,-]9+)*%*")
_IN_ARABIC = regex.compile(rf"{_LATIN_RUN}|9+(?:,9+)*")  # where signs do not belong to numbers
_IN_LATIN = regex.compile(r"(?:(?:\(9+\)|9+) )?R(?:[^L]*R)?")
_LIGATURES = {
    unicodedata.normalize("NFKC", chr(code))
    for code in (0xFB4F, *range(0xFC00, 0xFDFD), *range(0xFEF5, 0xFEFD))
}

_Glyph = tuple[Box, Character]


def in_visual_order(characters: Sequence[Character]) -> list[Character]:
    """Sort the lines that have right-to-left text from left to right, and find their spaces."""
    count = sum(bool(RIGHT_TO_LEFT.match(each.text)) for each in characters)
    if not count:
        return list(characters)
    glyphs = [(c.box, c) for c in characters if c.box and c.upright and not _CONTROL.match(c.text)]
    rows = _rows(_with_marks(list(_ligatures_from_left(glyphs))))
    if count > 0.2 * len(glyphs):  # PDFium may then have reversed any line
        others = [each for each in characters if not (each.box and each.upright)]
    else:
        rows = [row for row in rows if any(RIGHT_TO_LEFT.match(c.text) for _, c in row)]
        moved = {character.box for row in rows for _, character in row}
        others = [c for c in characters if c.box not in moved and not _MARK.match(c.text)]
    return [*others, *(character for row in rows for character in _spaced(row))]


def in_reading_order(lines: Sequence[str]) -> list[str]:
    """Convert a paragraph's lines from visual (left to right) order to reading order."""
    text = "".join(lines)
    if not RIGHT_TO_LEFT.search(text):
        return list(lines)
    is_arabic = bool(regex.search(r"\p{Bidi_Class=AL}", text))
    kept = _IN_ARABIC if is_arabic else _IN_HEBREW
    rows = [_with_brackets_as_seen(regex.findall(r"(?s).[\p{M}\u200c\u200d]*", n)) for n in lines]
    if _runs_from_right(lines):
        return ["".join(_reversed(row, kept)) for row in rows]
    for row in rows:
        for run in _IN_LATIN.finditer(_classes(row)):
            row[run.start() : run.end()] = _reversed(row[run.start() : run.end()], kept)
    return list(map("".join, rows))


def _runs_from_right(lines: Sequence[str]) -> bool:
    """Whether a paragraph is right-to-left, by a single line's ends, or else by most words."""
    ends = [bool(RIGHT_TO_LEFT.match(letter)) for letter in regex.findall(r"\p{L}", lines[0])]
    if len(lines) == 1 and ends and ends[0] == ends[-1]:
        return ends[0]
    words = regex.findall(r"\p{L}[\p{L}\p{M}]*", " ".join(lines))
    # A Latin word with a capital is as often a name in the other script's sentence.
    votes = (1 if RIGHT_TO_LEFT.match(w) else -0.3 if w[0].isupper() else -1.5 for w in words)
    return sum(votes) > 0


def _classes(row: Sequence[str]) -> str:
    return "".join(
        "(" if first in _OPENING else ")" if first in _CLOSING
        else _CLASSES.get(unicodedata.bidirectional(first), " ")
        for first in (text[0] for text in row)
    )  # fmt: skip


def _reversed(row: Sequence[str], kept: regex.Pattern) -> list[str]:
    """Reverse a line, except within the runs of Latin words and digits that `kept` matches."""
    parts = [character.translate(_MIRRORED) for character in row]
    for run in kept.finditer(_classes(row)):
        parts[run.start() : run.end()] = row[run.start() : run.end()][::-1]
    return parts[::-1]


def _with_brackets_as_seen(row: list[str]) -> list[str]:
    """Make each bracket face the words that it encloses, as its code may be the mirrored one."""

    def closeness(place: int) -> int:
        text = row[place][0] if 0 <= place < len(row) else " "
        return 0 if text.isspace() else 2 if text.isalnum() else 1

    depth = 0
    for place, text in enumerate(row):
        if (kind := (_OPENING + _CLOSING).find(text)) >= 0:
            before, after = closeness(place - 1), closeness(place + 1)
            opens = (
                after > before
                if after != before and not (before and after and depth)
                else not depth
            )
            row[place] = (_OPENING if opens else _CLOSING)[kind % len(_OPENING)]
            depth = max(0, depth + (1 if opens else -1))
    return row


def _ligatures_from_left(glyphs: Sequence[_Glyph]) -> Iterator[_Glyph]:
    """Order a ligature's letters from the left.

    They share a box, and PDFium lists those of a presentation form from the right.
    """
    for _, group in groupby(glyphs, lambda glyph: glyph[0]):
        parts = list(group)
        text = "".join(character.text for _, character in parts)
        yield from parts[::-1] if text in _LIGATURES and text[::-1] not in _LIGATURES else parts


def _with_marks(glyphs: Sequence[_Glyph]) -> list[_Glyph]:
    """Join each vowel mark to the letter that it lies on, or else to the next on its right."""
    letters = [glyph for glyph in glyphs if not _MARK.match(glyph[1].text)]
    left, _, right, bottom = np.reshape([box for box, _ in letters], (-1, 4)).T
    for box, mark in sorted(glyphs, key=lambda glyph: -glyph[0].right):
        if not (letters and _MARK.match(mark.text)):
            continue
        x = (box.left + box.right) / 2
        distances = np.maximum(left - x, 3 * (x - right)).clip(0) + 0.01 * np.abs(left - x)
        # PDFium shares a cluster's width out among its characters, so those abut exactly.
        distances[np.abs(right - box.left) < 0.005] = -1
        distances[np.abs(left - box.right) < 0.005] = -2
        distances += 1e3 * (np.abs(bottom - box.bottom) > 0.6 * mark.size)
        if distances[nearest := int(distances.argmin())] < mark.size:
            whole, letter = letters[nearest]
            left[nearest] = min(whole.left, box.left)
            whole = whole._replace(left=float(left[nearest]))
            letters[nearest] = whole, letter._replace(text=letter.text + mark.text)
    return letters


def _rows(glyphs: Sequence[_Glyph]) -> list[list[_Glyph]]:
    """Group glyphs into lines. Each follows the last on its baseline, so a line may slope."""
    rows: list[list[_Glyph]] = []
    baselines = np.full(len(glyphs), np.inf)
    for box, character in sorted(glyphs, key=lambda glyph: glyph[0].left + glyph[0].right):
        distances = np.abs(baselines[: len(rows) + 1] - box.bottom)
        if distances[number := int(distances.argmin())] > 0.4 * character.size:
            number = len(rows)
            rows.append([])
        rows[number].append((box, character))
        baselines[number] = box.bottom
    return sorted(rows, key=lambda row: row[0][0].bottom)


def _spaced(row: Sequence[_Glyph]) -> Iterator[Character]:
    gaps = [second.left - first.right for (first, _), (second, _) in pairwise(row)]
    tracking = max(0, np.percentile(gaps, 20)) if len(gaps) > 4 else 0
    for gap, (box, character) in zip([np.inf, *gaps], row, strict=True):
        if gap > tracking + 0.18 * character.size:
            yield SPACE
        yield character._replace(box=box)
