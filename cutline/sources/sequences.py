"""Sentences in order, as pairs of neighbours: stories, timed steps, and tables."""

import hashlib
import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

from cutline.config.dynamics import EventsSettings
from cutline.errors import CutlineError
from cutline.sources.columns import SPLIT, NoSuchColumnError, Role
from cutline.sources.files import File
from cutline.sources.grids import HEADER_ROWS, SEPARATORS, split_lines
from cutline.sources.records import Problem
from cutline.sources.tables import DELIMITED, TableRow, as_text, listed, read_rows

_SEQUENCE = Role(
    "sequence",
    ("(sequence|seq|story|book|video|clip|recipe|document|doc)(id|name)?", "group|title"),
)
_POSITION = Role(
    "position",
    ("(position|pos|order|step|page|frame)(no|number|index)?", "index|start|time|timestamp"),
)
_TEXT = Role("text", ("text|sentence|event|caption", "description"))
_EARLIER, _LATER = (
    Role("earlier", ("earlier|before|first|cause",)),
    Role("later", ("later|after|second|next|effect",)),
)
_STORY = Role(
    "sentence",
    (r"(input)?(sentence|event|step)(\d+|s)",),
    numbered=r"(input)?(sentence|event|step)\d+",
    in_order=True,
)


@dataclass(frozen=True)
class EventPair:
    source: str
    sequence: str
    earlier: str
    later: str
    now: str = "both"
    split: str | None = None  # as given


Found = EventPair | tuple[str, Problem]


def timed_pairs(name: str, videos: dict[str, Any]) -> Iterator[Found]:
    """ActivityNet Captions' layout, or YouCook2's own. Sentences go by when they start."""
    for video, entry in videos.get("database", videos).items():
        where = f"{name}:{video}"
        try:
            if "annotations" in entry:
                steps = [(each["segment"], each["sentence"]) for each in entry["annotations"]]
            else:
                steps = list(zip(entry["timestamps"], entry["sentences"], strict=True))
            steps.sort(key=lambda step: tuple(map(float, step[0])))
            split = as_text(entry.get("subset")) or None
        except (KeyError, TypeError, ValueError, AttributeError):
            yield where, Problem("malformed row", "expected timestamps, and as many sentences")
        else:
            yield from _neighbours(where, video, [as_text(text) for _, text in steps], split)


def table_pairs(file: File, settings: EventsSettings) -> Iterator[Found]:
    """By its columns: a sentence a row, a pair a row, or a sequence a row."""
    split = SPLIT.choose(settings.split_column)
    chosen = settings.sequence_column, settings.position_column, settings.text_column
    long = [
        role.choose(name) for role, name in zip((_SEQUENCE, _POSITION, _TEXT), chosen, strict=True)
    ]
    refusal = None
    for roles in [long] if any(chosen) else [long, [_EARLIER, _LATER], [_STORY]]:
        try:
            rows = read_rows(file, [*roles, split], settings)
            yield from _by_position(rows) if roles is long else _by_row(rows, roles)
            return
        except NoSuchColumnError as error:
            refusal = refusal or error
    if not any(chosen) and file.suffix in DELIMITED and (bare := _headerless(file, settings)):
        yield from _by_row(bare, [_STORY])
        return
    raise CutlineError(
        f"{refusal}. A table may instead have earlier and later, or sentence1, sentence2 and so on"
    )


def _by_position(rows: Iterator[TableRow]) -> Iterator[Found]:
    sequences: dict[str, list[tuple[float, str, str, str]]] = {}
    for where, row in rows:
        if isinstance(row, Problem):
            yield where, row
            continue
        name, position, text = (as_text(row[role][0]) for role in ("sequence", "position", "text"))
        if not name or math.isnan(place := _number(position)):
            yield (
                where,
                Problem("malformed row", "it has no sequence, or its position is no number"),
            )
        else:
            sequences.setdefault(name, []).append((place, where, text, _split(row)))
    for name, steps in sequences.items():
        steps.sort(key=lambda step: step[0])
        if twice := next((b for a, b in pairwise(steps) if a[0] == b[0] and a[2] != b[2]), None):
            yield twice[1], Problem("unclear order", f"{name} has position {twice[0]:g} twice")
        elif len({step[3] for step in steps} - {""}) > 1:
            yield steps[0][1], Problem("split conflict", f"{name} lies in two splits")
        else:
            texts = list({step[0]: step[2] for step in steps}.values())
            yield from _neighbours(steps[0][1], name, texts, max(step[3] for step in steps) or None)


def _by_row(rows: Iterator[TableRow], roles: Sequence[Role]) -> Iterator[Found]:
    """With no name, a sequence goes by its first sentence. So one event's laters stay together."""
    for where, row in rows:
        if isinstance(row, Problem):
            yield where, row
            continue
        texts = [
            as_text(text) for role in roles for cell in row[role.name] for text in listed(cell)
        ]
        while len(texts) > 2 and not texts[-1]:
            texts.pop()
        name = hashlib.sha256(" ".join(texts[:1]).encode("utf-8", "replace")).hexdigest()[:16]
        yield from _neighbours(where, name, texts, _split(row) or None)


def _headerless(file: File, settings: EventsSettings) -> Iterator[TableRow] | None:
    """Only if nearly every cell is a sentence, as in ROCStories."""
    lines = io.StringIO(file.text(settings.encoding), newline=None).readlines()

    def rows(separator: str) -> Iterator[tuple[int, list[str]]]:
        for number, line in enumerate(lines, 1):  # one by one, as quotes are left as they are
            yield from (
                (number, list(map(as_text, cells))) for _, cells in split_lines([line], separator)
            )

    for separator in sorted(SEPARATORS, key="\t|;,".index):
        head = [cells for _, cells in islice(rows(separator), HEADER_ROWS)]
        several = [cells for cells in head if len(list(filter(None, cells))) > 1]
        if not several or 2 * len(several) < len(head):
            continue
        is_sentence = Counter(" " in cell for cells in several for cell in cells if cell)
        is_ragged = separator == "," and len(set(map(len, several))) > 1  # commas inside sentences
        if (
            is_ragged
            or is_sentence[False] > is_sentence[True] / 9
            or not any(" " in c for c in several[0])
        ):
            return None
        return (
            (f"{file.path}:{n}", {"sentence": cells, "split": []}) for n, cells in rows(separator)
        )
    return None


def _neighbours(where: str, name: str, texts: Sequence[str], split: str | None) -> Iterator[Found]:
    if len(texts) < 2:
        yield where, Problem("single sentence", fault=False)
    yield from (EventPair(where, name, a, b, split=split) for a, b in pairwise(texts))


def _split(row: dict[str, list[Any]]) -> str:
    return as_text(row["split"][0]) if row["split"] else ""


def _number(text: str) -> float:
    """Also 1:05, and 1,5 as some spreadsheets write it."""
    if not re.fullmatch(r"-?\d+(:\d\d)*([.,]\d+)?", text):
        return math.nan
    parts = reversed(text.replace(",", ".").split(":"))
    return float(sum(float(part) * 60**power for power, part in enumerate(parts)))
