"""Choose the column of a table that names its pictures, from the header and the first rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from cutline.core.errors import CutlineError
from cutline.corpus.readers.columns import Role, simplify
from cutline.pictures.decode import SUFFIXES

SAMPLE_ROWS = 50
_NO_ORIGINAL = re.compile(r"thumb|preview|mask|depth|seg|annot|label|icon")


def image_column(
    role: Role,
    header: Sequence[str],
    rows: Sequence[Sequence[object]],
    taken: Collection[int],
    where: str,
) -> list[int]:
    """Choose the picture column, preferring image bytes, then file names, and then numbers.

    Args:
        taken: The columns that hold something else.
    """
    if role.chosen or role.locate is None or not rows:
        return role.find(header, where)
    named, free = role.candidates(header), [i for i in range(len(header)) if i not in taken]
    cells = {i: [row[i] if i < len(row) else None for row in rows] for i in free}
    stored = [i for i in named if i in cells and any(map(_is_stored, cells[i]))]
    if len(stored) == 1:
        return stored
    texts = {i: ["" if cell is None else str(cell).strip() for cell in cells[i]] for i in free}
    files = [
        i
        for i in free
        if _mostly([text.lower().endswith(tuple(SUFFIXES)) for text in texts[i] if text])
        and (i in named or not _NO_ORIGINAL.search(simplify(header[i])))
    ]
    if stored or not set(files) - set(named[:1]):
        return role.find(header, where)
    is_plain = replace(role, tiers=role.tiers[:1]).candidates(header)
    rivals = [i for i in named if i in texts and (is_plain or not all(map(_is_number, texts[i])))]
    located = {i: list(map(role.locate, texts[i])) for i in dict.fromkeys([*rivals, *files])}
    fitting = [
        i
        for i, image_ids in located.items()
        if _mostly([bool(p) for p, t in zip(image_ids, texts[i], strict=True) if t])
    ]
    for other in fitting[1:]:
        both = zip(located[fitting[0]], located[other], strict=True)
        if any(a and b and _stem(a) != _stem(b) for a, b in both):
            raise CutlineError(
                f"{where}: the image could be in any of {header[fitting[0]]}, {header[other]}; "
                "they name different pictures. Set image_column (--image-column)"
            )
    if fitting:
        return fitting[:1]
    # With none found, row numbers would still find the wrong pictures.
    return files[:1] if len(files) == 1 and not rivals else role.find(header, where)


def _is_stored(cell: object) -> bool:
    return isinstance(cell.get("bytes") if isinstance(cell, dict) else cell, bytes)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"\d*(\.0+)?", text))


def _mostly(answers: Sequence[bool]) -> bool:
    return 2 * sum(answers) >= max(1, len(answers))


def _stem(path: str) -> str:
    """Return a file's name without folder or suffix, which a picture's other sizes share."""
    return path.rpartition("/")[2].rpartition(".")[0]
