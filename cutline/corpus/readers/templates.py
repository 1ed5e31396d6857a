"""Captions that are composed from a row's cells, as by '{Designation}, a {Type} from {Origin}'."""

import re
from collections.abc import Mapping, Sequence

from cutline.corpus.readers.columns import CAPTION, Role, simplify

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def columns_in(template: str) -> list[str]:
    return [name.strip() for name in _PLACEHOLDER.findall(template)]


def compose(template: str, cells: Mapping[str, str]) -> str:
    """Fill a template from cells by their simplified names.

    An empty cell takes the words before it away, back to the previous cell, so that no caption ends
    in "from". If all are empty, there is no caption.
    """
    opening, *rest = _PLACEHOLDER.split(template)
    values, joints = [cells.get(simplify(name), "") for name in rest[::2]], [opening, *rest[1::2]]
    text = ""
    for joint, value in zip(joints, values, strict=False):
        closing = re.match(r"[)\]]*", joint)
        assert closing
        text += closing[0] if _is_open(text) else ""
        text += (joint[closing.end() :] if text else opening) + value if value else ""
    ending = joints[-1] if values[-1] else re.sub(r"^.*?([.!?]*)$", r"\1", joints[-1])
    return text and text + ending


def caption_role(columns: Sequence[str], templates: Sequence[str]) -> Role:
    """Return the caption role for the named columns, or for those that the templates use."""
    named = {simplify(name): name for template in templates for name in columns_in(template)}
    return CAPTION.choose(list(named.values()) or columns)


def holds_terms(values: Sequence[str]) -> bool:
    """Whether a column's first values are short and repeat, as countries and types do."""
    filled = [value for value in values if value]
    is_short = sum(len(value.split()) <= 3 for value in filled) > 0.8 * len(filled)
    return len(filled) >= 10 and is_short and len(set(filled)) <= len(filled) / 2


def _is_open(text: str) -> bool:
    return text.count("(") + text.count("[") > text.count(")") + text.count("]")
