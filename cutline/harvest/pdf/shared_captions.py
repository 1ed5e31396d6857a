"""One caption for several pictures: "(a) … (b) …", "Above: … Below: …" or "… (top) … (bottom)"."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from cutline.harvest.pdf.boxes import Box

_UP, _DOWN = (
    "above top upper oben haut arriba вверху".split(),
    "below bottom lower unten bas abajo внизу".split(),
)
_LEFT, _RIGHT = (
    "left links gauche izquierda слева".split(),
    "right rechts droite derecha справа".split(),
)
_MIDDLE = "centre center middle mitte".split()
_WORD = "|".join([*_UP, *_DOWN, *_LEFT, *_RIGHT, *_MIDDLE])
_PLACE = rf"(?:far |at |on the |à |en )?(?:{_WORD})(?:,? (?:{_WORD}))?"
_LETTER = re.compile(r"(?<!\S)\(?([a-hA-H])\)\s*")
_BEFORE = re.compile(rf"(?i)(?:^|(?<=[.;:!?] ))(?:({_PLACE}) ?[:,.—–]|\(({_PLACE})\):?)\s*")
_AFTER = re.compile(rf"(?i)\s*\(({_PLACE})\)")
_JOINT = re.compile(r"^(?:[,;.]|and\b|\s)+|(?:[,;]|\band|\s)+$")

Part = tuple[str, str]  # where it says that its picture is, and its text


def parts_of(caption: str) -> list[Part]:
    """Split a caption of several pictures into parts, each with the words that all share.

    A caption of one picture gives no parts.
    """
    letters = list(_LETTER.finditer(caption))
    in_order = "".join(each[1].lower() for each in letters) == "abcdefgh"[: len(letters)]
    marks = letters if len(letters) > 1 and in_order else list(_BEFORE.finditer(caption))
    if len(marks) > 1:
        lead, ends = caption[: marks[0].start()], [each.start() for each in marks[1:]]
        return [
            (mark[mark.lastindex or 0], lead + _JOINT.sub("", caption[mark.end() : end]))
            for mark, end in zip(marks, [*ends, len(caption)], strict=True)
        ]
    if len(marks := list(_AFTER.finditer(caption))) > 1:
        starts, tail = [0, *(each.end() for each in marks[:-1])], caption[marks[-1].end() :]
        return [
            (mark[1], _JOINT.sub("", caption[start : mark.start()]) + tail)
            for mark, start in zip(marks, starts, strict=True)
        ]
    return []


def place_parts(parts: Sequence[Part], pictures: Sequence[Box]) -> list[str] | None:
    """Return each picture's text, or None if the pictures do not lie as the parts say.

    "A general (left) greets a colonel (right)" is of one picture, whatever lies above it.
    """
    centres = [((box.left + box.right) / 2, (box.top + box.bottom) / 2) for box in pictures]
    wanted = [_direction(place) for place, _ in parts]
    if all(len(place) == 1 for place, _ in parts):
        rows = [
            min(b.top for b in pictures if b.shared_height(a) > 0.5 * a.height) for a in pictures
        ]
        order = sorted(range(len(pictures)), key=lambda n: (rows[n], pictures[n].left))
        return [parts[order.index(number)][1] for number in range(len(pictures))]
    merit = (np.array(centres) - np.mean(centres, 0)) @ np.array(wanted).T
    chosen = linear_sum_assignment(merit, maximize=True)[1]
    least = 0.2 * min(min(box.width, box.height) for box in pictures)
    if any(any(wanted[part]) and merit[number, part] < least for number, part in enumerate(chosen)):
        return None
    return [parts[part][1] for part in chosen]


def _direction(place: str) -> tuple[int, int]:
    words = set(re.findall(r"\w+", place.lower()))
    left, right, up, down = (bool(words.intersection(each)) for each in (_LEFT, _RIGHT, _UP, _DOWN))
    return right - left, down - up
