"""A PDF page's text as blocks of lines, each block in one style and one column."""

import ctypes
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from cutline.harvest.pdf.boxes import Box

Style = tuple[str, float]  # font, and size in points
Place = Callable[[float, float], tuple[float, float]]  # from PDF space to the page as it is seen
Character = tuple[str, Box | None, Style, bool]  # and whether it is upright
UNREAD = "\ufffd"  # stands for text in a script that no model at hand knows
_BREAK = "\x02"  # PDFium's mark for a hyphen at the end of a line
# Adobe's private codes for small capitals and old-style digits lie 0xF700 above the plain ones.
_SMALL_CAPITALS = {0xF700 + code: chr(code).upper() for code in range(0x21, 0xFF)}
_ACCENTS = (
    {  # each that stands alone, with its combining form
        accent: unicodedata.normalize("NFKD", accent)[1:]
        for accent in "\xb4\xa8\xaf\xb8\u02d8\u02d9\u02da\u02db\u02dc\u02dd"
    }
    | {"`": "\u0300", "^": "\u0302", "\u02c6": "\u0302", "~": "\u0303", "\u02c7": "\u030c"}
)
_FIRST_PARTS = "anti self semi non well high low long short two three four".split()
_LAST_PARTS = (
    "class powered based range launched guided built made mounted led scale engined".split()
)


@dataclass
class Block:
    box: Box
    lines: list[str]
    styles: Counter[Style] = field(default_factory=Counter)  # characters in each
    upright: bool = True

    @property
    def style(self) -> Style:
        return self.styles.most_common(1)[0][0]

    @property
    def size(self) -> float:
        return self.style[1]

    def take(self, other: "Block") -> None:
        self.box |= other.box
        self.lines += other.lines
        self.styles += other.styles


def as_printed(text: str) -> str:
    """Ligatures, small capitals and loose accents become plain letters. ½ and ² stay."""
    text = text.translate(_SMALL_CAPITALS)
    text = re.sub("[\ufb00-\ufb06\u0132\u0133\u017f\u00a0\U0001d400-\U0001d7ff]", _decomposed, text)
    return unicodedata.normalize("NFC", re.sub("ı(?=[\u0300-\u036f])", "i", text))


def _decomposed(found: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", found[0])


def join_lines(lines: list[str], words: Counter[str]) -> str:
    """Mend words broken over two lines. `words` counts the document's, to settle doubts."""
    text = ""
    for line in map(str.strip, lines):
        head, tail = re.search(r"(-?)(\w+)([-\x02\u00ad])$", text[-60:]), re.match(r"\w+", line)
        if head and tail:
            keeps = head[3] != "\u00ad" and _is_compound(head[2], tail[0], bool(head[1]), words)
            text = text[:-1] + "-" * keeps + line
        else:
            text = f"{text} {line}"
    return text.replace(_BREAK, "-").strip()


def _is_compound(left: str, right: str, in_chain: bool, words: Counter[str]) -> bool:
    if usual := words[f"{left}-{right}".lower()] - words[(left + right).lower()]:
        return usual > 0
    if not (left + right).isalpha() or (right[0].isupper() and not right.isupper()):
        return True
    return (
        left.lower() in _FIRST_PARTS or right.lower() in _LAST_PARTS or (in_chain and len(left) < 4)
    )


def text_blocks(page: pdfium.PdfPage, place: Place) -> list[Block]:
    blocks: list[Block] = []
    open_blocks: list[tuple[Block, Block]] = []  # each with its last line
    for line in sorted(_lines(page, place), key=lambda line: (line.box.top, line.box.left)):
        open_blocks = [
            (b, last) for b, last in open_blocks if line.box.top < last.box.bottom + last.size
        ]
        above = next(
            (i for i, (b, last) in enumerate(open_blocks) if _continues(b, last, line)), None
        )
        if above is None:
            blocks.append(Block(line.box, list(line.lines), line.styles.copy(), line.upright))
            open_blocks.append((blocks[-1], line))
        else:
            open_blocks[above][0].take(line)
            open_blocks[above] = open_blocks[above][0], line
    return blocks


def hidden_lines(page: pdfium.PdfPage, place: Place, within: Box) -> list[str]:
    """What an earlier OCR has laid, unseen, over a part of a scan."""
    lines = _lines(page, place, hidden=True)
    own = [line for line in lines if (line.box & within).area > 0.4 * line.box.area]
    return [line.lines[0] for line in own]


def _continues(block: Block, last: Block, line: Block) -> bool:
    """A caption may open in bold, so lines need only share a style, not have the same one."""
    gap = line.box.top - last.box.bottom
    return (
        block.upright
        and line.upright
        and -0.5 * line.size < gap < (0.8 if line.style == last.style else 0.6) * line.size
        and line.box.shared_width(last.box) > 0
        and abs(line.size - last.size) < 0.6
        and (line.style in last.styles or last.style in line.styles or _runs_on(last, line))
    )


def _runs_on(last: Block, line: Block) -> bool:
    return line.lines[0][:1].islower() and abs(line.box.left - last.box.left) < 1


def _lines(page: pdfium.PdfPage, place: Place, *, hidden: bool = False) -> Iterator[Block]:
    """Runs of characters on one baseline. A gap as wide as a gutter ends a run."""
    line: Block | None = None
    spaced = False
    for character, box, style, upright in _overprinted(_characters(page, place, hidden)):
        if box is None:
            spaced = True
            continue
        if line and upright == line.upright and _is_next(line.box, box, style[1], upright):
            line.lines[0] += " " * spaced + character
            line.box |= box
        else:
            yield from [line] if line else []
            line = Block(box, [character], upright=upright)
        line.styles[style] += 1
        spaced = False
    yield from [line] if line else []


def _overprinted(characters: Iterator[Character]) -> Iterator[Character]:
    """TeX draws an accent and its letter in one place, and they are one character."""
    found = list(characters)
    letters = [n for n, (text, box, *_) in enumerate(found) if box and text.isalpha()]
    boxes, used = np.reshape([found[n][1] for n in letters], (-1, 4)), set[int]()
    for number, (text, box, *_) in enumerate(found):
        if box and text in _ACCENTS:
            x, y = (box.left + box.right) / 2, (box.top + box.bottom) / 2
            under = np.flatnonzero(((boxes[:, :2] < (x, y)) & (boxes[:, 2:] > (x, y))).all(1))
            if len(under):
                letter = found[place := letters[under[0]]]
                found[place] = (letter[0] + _ACCENTS[text], *letter[1:])
                used.add(number)
    return (each for number, each in enumerate(found) if number not in used)


def _is_next(line: Box, box: Box, size: float, upright: bool) -> bool:
    if not upright:
        return box.shared_width(line) > -0.3 * size and box.shared_height(line) > -size
    return box.shared_height(line) > 0.5 * size and -size < box.left - line.right < 1.2 * size


def _characters(page: pdfium.PdfPage, place: Place, hidden: bool) -> Iterator[Character]:
    """White space has no box."""
    text = page.get_textpage()
    matrix, name = raw.FS_MATRIX(), ctypes.create_string_buffer(128)
    for index in range(text.count_chars()):
        code = raw.FPDFText_GetUnicode(text, index)
        character = chr(code) if code < 0x110000 and not 0xD800 <= code < 0xE000 else "\ufffd"
        if character.isspace() or not code:
            yield " ", None, ("", 0), True
            continue
        drawn = raw.FPDFText_GetTextObject(text, index)
        if hidden != (
            raw.FPDFTextObj_GetTextRenderMode(drawn) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
        ):
            continue
        raw.FPDFText_GetMatrix(text, index, matrix)
        raw.FPDFText_GetFontInfo(text, index, name, len(name), None)
        size = raw.FPDFText_GetFontSize(text, index) * abs(complex(matrix.c, matrix.d))
        font = name.value.decode("latin-1").rpartition("+")[2]
        x, y = place(matrix.e, matrix.f)
        ahead = place(matrix.e + matrix.a, matrix.f + matrix.b)
        upright = ahead[0] - x > 4 * abs(ahead[1] - y)
        left, bottom, right, top = text.get_charbox(index, loose=True)
        box = Box.around([place(left, bottom), place(right, top)])
        if upright:  # Fonts state wild heights, so this one comes from the baseline and the size.
            box = Box(box.left, y - 0.8 * size, box.right, y + 0.2 * size)
        yield character, box, (font, round(size, 1)), upright
    text.close()
