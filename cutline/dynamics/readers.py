"""Read ordered sentences as pairs of consecutive events, from stories, timed steps and tables."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, product
from statistics import fmean
from typing import Any

from cutline.core.errors import CutlineError
from cutline.corpus.numbers import typed_positions
from cutline.corpus.readers.columns import SPLIT, NoSuchColumnError, Role
from cutline.corpus.readers.files import File
from cutline.corpus.readers.quoting import split_lines
from cutline.corpus.readers.records import Problem
from cutline.corpus.readers.spreadsheets import HEADER_ROWS
from cutline.corpus.readers.tables import DELIMITED, TableRow, as_text, read_rows, texts_in
from cutline.corpus.readers.visualcomet import _events
from cutline.dynamics.settings import EventsSettings

SEQUENCE = Role(
    "sequence",
    ("(sequence|seq|story|book|video|clip|recipe|document|doc)(id|name)?", "group|title"),
)
POSITION = Role(
    "position",
    ("(position|pos|order|step|page|frame)(no|number|index)?", "index|start|time|timestamp"),
)
TEXT = Role("text", ("text|sentence|event|caption", "description"))
_EVENT = "(event|sentence|text)"
_EARLIER = Role("earlier", (f"(earlier|before|first|cause){_EVENT}?|{_EVENT}(a|before)",))
_LATER = Role("later", (f"(later|after|second|next|effect){_EVENT}?|{_EVENT}(b|after)",))
_NOW = Role("now", (f"now{_EVENT}?|event",), required=False)
_NAME = replace(SEQUENCE, tiers=SEQUENCE.tiers[:1], required=False)
_STORY = Role(
    "sentence",
    (r"(input)?(sentence|event|step)(\d+|s)",),
    numbered=r"(input)?(sentence|event|step)\d+",
    in_order=True,
)


@dataclass(frozen=True)
class EventPair:
    """Two sentences of a sequence, of which `earlier` happens first."""

    source: str
    sequence: str
    earlier: str
    later: str
    now: str = "both"
    split: str | None = None  # as given


PairOrProblem = EventPair | tuple[str, Problem]


def is_timed(document: object) -> bool:
    """Tell whether a JSON document has the layout of ActivityNet Captions or YouCook2."""
    videos = document.get("database", document) if isinstance(document, dict) else None
    entries = islice(videos.values(), 10) if isinstance(videos, dict) else ()
    return any(isinstance(e, dict) and {"timestamps", "annotations"} & set(e) for e in entries)


def timed_pairs(name: str, videos: dict[str, Any]) -> Iterator[PairOrProblem]:
    """Read the layout of ActivityNet Captions or YouCook2, ordering sentences by start time."""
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


def table_pairs(file: File, settings: EventsSettings, tag: str) -> Iterator[PairOrProblem]:
    """Read a table whose rows each hold one sentence, one pair, or one whole sequence.

    The columns tell which. `tag` is prefixed to the sequence names, since two tables may both
    number theirs from 1.
    """
    split, name = SPLIT.choose(settings.split_column), _NAME.choose(settings.sequence_column)
    position, text = POSITION.choose(settings.position_column), TEXT.choose(settings.text_column)
    layouts = {
        _by_position: [SEQUENCE.choose(settings.sequence_column), position, text],
        _by_pair: [name, _EARLIER, _NOW, _LATER],
        _by_row: [name, _STORY],
    }
    first_error = None
    for read, roles in layouts.items():
        try:
            yield from read(read_rows(file, [*roles, split], settings), tag)
            return
        except NoSuchColumnError as error:
            if position.chosen or text.chosen:
                raise
            first_error = first_error or error
    if not name.chosen and file.suffix in DELIMITED and (bare := _headerless(file, settings)):
        yield from _by_row(bare, tag)
        return
    raise CutlineError(
        f"{first_error}. A table may instead have earlier and later, or sentence1, sentence2 "
        "and so on. With no header, it holds only sentences, and has tabs between them unless it "
        "is a .csv"
    )


def positions_in(rows: Iterable[TableRow]) -> dict[str, float]:
    """Map the texts in a table's column of positions to numbers."""
    return typed_positions(
        as_text(row["position"][0]) for _, row in rows if not isinstance(row, Problem)
    )


def _by_position(rows: Iterator[TableRow], tag: str) -> Iterator[PairOrProblem]:
    sequences: dict[str, list[tuple[float, str, str, str]]] = {}
    listed = list(rows)
    positions = positions_in(listed)
    for where, row in listed:
        if isinstance(row, Problem):
            yield where, row
            continue
        name, position, text = (as_text(row[role][0]) for role in ("sequence", "position", "text"))
        if not name or (place := positions.get(position)) is None:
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
            yield from _neighbours(
                steps[0][1], tag + name, texts, max(step[3] for step in steps) or None
            )


def _by_row(rows: Iterator[TableRow], tag: str) -> Iterator[PairOrProblem]:
    for where, row in rows:
        if isinstance(row, Problem):
            yield where, row
            continue
        texts = texts_in(row["sentence"])
        while len(texts) > 2 and not texts[-1]:
            texts.pop()
        yield from _neighbours(where, _name(row, tag, texts), texts, _split(row) or None)


def _by_pair(rows: Iterator[TableRow], tag: str) -> Iterator[PairOrProblem]:
    """Read one pair per row.

    If there is a now column, it is paired with each of the other two. A list in a cell holds
    alternatives.
    """
    for where, row in rows:
        if isinstance(row, Problem):
            yield where, row
            continue
        earlier, now, later = (texts_in(row[role]) for role in ("earlier", "now", "later"))
        name, split = _name(row, tag, now or earlier), _split(row) or None
        sides = (
            [(earlier, now, "later"), (now, later, "earlier")]
            if now
            else [(earlier, later, "both")]
        )
        for firsts, seconds, now_side in sides:
            pairs = product(firsts or [""], seconds or [""])
            yield from (EventPair(where, name, a, b, now_side, split) for a, b in pairs)


def _name(row: dict[str, list[Any]], tag: str, texts: Sequence[str]) -> str:
    """Return the sequence's name.

    An unnamed one gets the hash of its first sentence, in whichever file it stands.
    """
    if given := "".join(texts_in(row.get("sequence", ()))):
        return tag + given
    return hashlib.sha256("".join(texts[:1]).encode("utf-8", "replace")).hexdigest()[:16]


def _headerless(file: File, settings: EventsSettings) -> Iterator[TableRow] | None:
    """Read a table with no header, as in ROCStories, if nearly every cell is a sentence."""
    lines = file.lines(settings.encoding).readlines()

    def rows(separator: str) -> Iterator[tuple[int, list[str]]]:
        for number, line in enumerate(lines, 1):  # one by one, as quotes are left as they are
            yield from (
                (number, list(map(as_text, cells))) for _, cells in split_lines([line], separator)
            )

    for separator in "\t|;," if file.suffix == ".csv" else "\t|":
        head = [cells for _, cells in islice(rows(separator), HEADER_ROWS)]
        several = [
            list(filter(None, cells)) for cells in head if len(list(filter(None, cells))) > 1
        ]
        if not several or 2 * len(several) < len(head):
            continue
        looks = [[" " in cell or not cell.isascii() for cell in cells] for cells in several]
        is_ragged = separator == "," and len(set(map(len, several))) > 1  # commas inside sentences
        has_ids = not all(map(any, zip(*looks, strict=False)))
        if is_ragged or has_ids or not any(looks[0]) or fmean(chain(*looks)) < 0.9:
            return None
        return (
            (f"{file.path}:{n}", {"sentence": cells, "split": []}) for n, cells in rows(separator)
        )
    return None


def _neighbours(
    where: str, name: str, texts: Sequence[str], split: str | None
) -> Iterator[PairOrProblem]:
    if len(texts) < 2:
        yield where, Problem("single sentence", fault=False)
    yield from (EventPair(where, name, a, b, split=split) for a, b in pairwise(texts))


def _split(row: dict[str, list[Any]]) -> str:
    return as_text(row["split"][0]) if row["split"] else ""


def visualcomet_pairs(name: str, records: list[Any]) -> Iterator[EventPair | tuple[str, Problem]]:
    """Yield a pair for each VisualCOMET inference.

    Each film clip is one sequence, so that no clip spans two splits.
    """
    for where, event in _events(name, records):
        if isinstance(event, Problem):
            yield where, event
            continue
        befores, (now, *_), afters = event.texts.values()
        clip, split = event.clip, event.split
        if not befores and not afters:
            yield where, Problem("no inferences", "as in the official test file", fault=False)
        yield from (EventPair(where, clip, before, now, "later", split) for before in befores)
        yield from (EventPair(where, clip, now, after, "earlier", split) for after in afters)
