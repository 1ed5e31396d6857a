"""VisualCOMET's annotations (Park et al.), with its person tags made into plain words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cutline.corpus.readers.files import File
from cutline.corpus.readers.finder import Finder
from cutline.corpus.readers.records import Problem, Record
from cutline.corpus.readers.tables import as_text, listed

_MAX_PEOPLE = 64  # a larger number is taken for a number, not a tag
_UNITS = (
    r"(?:am|pm|o'clock|percent|seconds?|minutes?|hours?|days|weeks|months|years?|dollars?|feet|foot"
    r"|miles?|times|people|men|women|kids|children|others|more)\b"
)
_TAG = rf"(?<![\w$#:/-])(?<!\d[.,])[1-9]\d?(?![\w%:/-]|[.,]\d| {_UNITS})"
_TAGS = re.compile(rf"(?i){_TAG}(?:(?:,? and |, | ){_TAG})*")


@dataclass(frozen=True)
class Event:
    """One annotated frame, with its sentences about before, now and after."""

    image: str  # CLIP@FRAME.jpg
    split: str | None
    texts: dict[str, list[str]]  # before, now and after

    @property
    def clip(self) -> str:
        return self.image.rsplit("@", 1)[0]

    @property
    def frame(self) -> float:
        """The frame's number, which sorts correctly where text would put @10 before @9."""
        match = re.search(r"@(\d+)[^@]*$", self.image)
        return float(match[1]) if match else 0.0


def is_visualcomet(document: object) -> bool:
    return isinstance(document, list) and any(
        isinstance(r, dict) and "event" in r and "img_fn" in r for r in document[:10]
    )


def plain_words(text: str, subject: str | None) -> str:
    """Replace person tags with words.

    The subject becomes "a person", any other tag "another person", and several tags "people".
    """

    def word(match: re.Match[str]) -> str:
        tags = re.findall(r"\d+", match[0])
        if any(int(tag) > _MAX_PEOPLE for tag in tags):
            return match[0]
        return "people" if len(tags) > 1 else "a person" if tags[0] == subject else "another person"

    return _TAGS.sub(word, text)


def _events(name: str, records: list[Any]) -> Iterator[tuple[str, Event | Problem]]:
    for number, record in enumerate(records, 1):
        where = f"{name}:{number}"
        if not (
            isinstance(record, dict)
            and isinstance(record.get("event"), str)
            and record.get("img_fn")
        ):
            yield where, Problem("malformed row", "it has no event or no img_fn")
            continue
        first = re.search(_TAG, record["event"])
        texts = {
            relation: [
                plain_words(as_text(each), first[0] if first else None)
                for each in listed(record.get(key) or [""] * (key == "event"))
            ]
            for relation, key in (("before", "before"), ("now", "event"), ("after", "after"))
        }
        yield where, Event(str(record["img_fn"]), as_text(record.get("split")) or None, texts)


def event_records(
    file: File, records: list[Any], finder: Finder, split: str | None, relations: Sequence[str]
) -> Iterator[Record]:
    """Yield a record for each sentence of these relations. `split` is the default split."""
    for where, event in _events(file.path, records):
        if isinstance(event, Problem):
            yield Record(where, event)
            continue
        picture = finder.find(event.image, beside=file.parent)
        for relation in relations:
            place = {"sequence": event.clip, "position": event.frame, "relation": relation}
            for text in event.texts[relation]:
                yield Record(where, picture, text, event.split or split, place)
