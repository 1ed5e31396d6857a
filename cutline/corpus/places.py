"""Each picture's place in an order: by the pages of its document, or by when it was taken."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from cutline.core.addresses import is_address
from cutline.core.errors import CutlineError, listing, suggest
from cutline.corpus.artifact import Corpus
from cutline.corpus.dates import typed_date, typed_moment
from cutline.corpus.fields import Fields, as_one_text, date_in_fields, field_key, merged
from cutline.corpus.numbers import typed_positions
from cutline.corpus.picture_table import read_pictures

log = logging.getLogger(__name__)

# Patterns over the keys of fields.
PAGE_FIELD = re.compile(
    r"(?:page|frame|plate|folio|seite|pagina)(?:no|nr|num|number)?|position|sequence|order"
)
DOCUMENT_FIELD = re.compile(r"book|document|volume|issue|title|roll|film|album|source|publication")
_STORY_FIELD = re.compile(r"(?:sequence|seq|story|video|clip|recipe)(?:id|name)?")
# Patterns over paths.
NUMBERED_PAGE = re.compile(r"(.*#page=)(\d+)")
NUMBERED_FILE = re.compile(r"(.*?)(\d{1,9})[^\d/]*\.\w+")
_BOX = re.compile(r"&box=(-?\d+),(-?\d+),(-?\d+),(-?\d+)$")


class Place(NamedTuple):
    """A picture's document, and a key that sorts the pictures of that document."""

    document: str
    key: tuple[Any, ...]


Placed = tuple[dict[str, Place], str]  # the places by id, and in words what they go by


@dataclass(frozen=True)
class _Picture:
    """What a corpus knows of a picture that may tell its place."""

    path: str
    fields: Fields  # by key
    taken: str | None  # the date and time in its file's metadata
    publication: str  # the title and date that a crawl has found for it

    def text(self, key: str | None) -> str:
        return as_one_text(self.fields.get(key or "", ""))


def places_in(
    corpus: Corpus, order: str, document_field: str | None, page_field: str | None
) -> dict[str, Place]:
    """Return the places of the captioned pictures that have one, by id.

    With `auto`, the order is that of the pages if most pictures have a page, and else that of time.
    """
    pictures = _captioned_pictures(corpus)
    document_key, page_key = (_known_key(name, pictures) for name in (document_field, page_field))
    ways: dict[str, Callable[..., Placed]] = {
        "pages": partial(_by_page, page_key=page_key),
        "time": _by_time,
    }
    tried = [order] if order != "auto" else ["pages"] if page_key else list(ways)
    for way in tried:
        places, how = ways[way](pictures, document_key)
        if 2 * len(places) > len(pictures) or (places and len(tried) == 1):
            log.info("ordering the pictures by %s", how)
            _require_distinct(places, pictures)
            return places
    lacking = {"auto": "a page number or a date", "pages": "a page number", "time": "a date"}
    raise CutlineError(
        f"the order of the pictures is unknown, as too few have {lacking[order]}; give their table "
        "the columns sequence and position, or a column date that is exact to the day"
    )


def _require_distinct(places: dict[str, Place], pictures: dict[str, _Picture]) -> None:
    if 2 * len(set(places.values())) < len(places):
        raise CutlineError(
            "most pictures have the same page or time as another, so their order is unknown; "
            "set sequence_column to the field that tells the documents apart, or position_column "
            f"to one that numbers the pictures (the fields are: {listing(_keys_of(pictures), 12)})"
        )


def _captioned_pictures(corpus: Corpus) -> dict[str, _Picture]:
    origins = corpus.captions.select(["image_id", "title", "date"]).to_pylist()
    publications = {row["image_id"]: f"{row['title'] or ''} {row['date'] or ''}" for row in origins}
    pictures = {}
    for row in read_pictures(corpus.path):
        if (name := row["image_id"]) in publications:
            given, embedded = (json.loads(row[key] or "{}") for key in ("fields", "embedded"))
            fields = {field_key(k): v for k, v in merged(given, embedded.get("fields", {})).items()}
            path, taken = row["path"] or name, embedded.get("taken")
            pictures[name] = _Picture(path, fields, taken, publications[name].strip())
    return pictures


def _keys_of(pictures: dict[str, _Picture]) -> list[str]:
    return list(dict.fromkeys(key for picture in pictures.values() for key in picture.fields))


def _known_key(name: str | None, pictures: dict[str, _Picture]) -> str | None:
    if name and field_key(name) not in (keys := _keys_of(pictures)):
        raise CutlineError(f"no picture has the field '{name}'; {suggest(name, keys)}")
    return name and field_key(name)


def _by_page(
    pictures: dict[str, _Picture], document_key: str | None, page_key: str | None
) -> Placed:
    """Place the pictures by their page fields, or else by the pages in their paths."""
    numbered = [
        key
        for key in filter(PAGE_FIELD.fullmatch, _keys_of(pictures))
        if key != document_key and any(typed_positions([p.text(key)]) for p in pictures.values())
    ]
    # Beside a position, `sequence` names the document.
    page_key = page_key or min(numbered, key=lambda key: key == "sequence", default=None)
    document_keys = [document_key] if document_key else _document_keys(pictures, page_key)
    pages = typed_positions(picture.text(page_key) for picture in pictures.values())
    places = {
        name: place
        for name, picture in pictures.items()
        if (place := _page_of(picture, document_keys, pages.get(picture.text(page_key))))
    }
    return places, f"{page_key or 'page'}, within each {' and '.join(document_keys) or 'document'}"


def _document_keys(pictures: dict[str, _Picture], page_key: str | None) -> list[str]:
    """Return the keys of the fields that name documents, and not single pictures or slides."""

    def is_shared(key: str) -> bool:
        values = [text for picture in pictures.values() if (text := picture.text(key))]
        return 2 * len(set(values)) <= len(values)

    return [
        key
        for key in _keys_of(pictures)
        if key not in (page_key, "slidetitle")
        and (_STORY_FIELD.fullmatch(key) or (DOCUMENT_FIELD.search(key) and is_shared(key)))
    ]


def _page_of(picture: _Picture, document_keys: Sequence[str], page: float | None) -> Place | None:
    printed, file = NUMBERED_PAGE.match(picture.path), picture.path.partition("#page=")[0]
    on_page = _reading_order(picture.path)
    if printed and file.lower().endswith(".pdf"):
        return Place(file, (float(printed[2]), *on_page))
    if page is not None:
        folder = "" if is_address(file) else str(PurePosixPath(file).parent)
        named = " ".join(filter(None, map(picture.text, document_keys)))
        return Place(f"{named or folder} {picture.publication}".strip(), (page, *on_page))
    if not printed:
        return None
    # Scans often have a numbered file for each page.
    series, number = match.groups() if (match := NUMBERED_FILE.fullmatch(file)) else (file, "0")
    return Place(series, (float(number), float(printed[2]), *on_page))


def _reading_order(path: str) -> tuple[int, ...]:
    """Return a key that sorts a page's pictures from the top, and then from the left."""
    return (int(box[2]), int(box[1])) if (box := _BOX.search(path)) else ()


def _by_time(pictures: dict[str, _Picture], document_key: str | None) -> Placed:
    """Place the pictures whose day is known. One with no time has no place among timed ones."""
    places = {}
    for name, picture in pictures.items():
        typed = date_in_fields(picture.fields) or ""
        if (day := typed_date(typed).date) and day.count("-") == 2:
            moments = filter(None, (typed_moment(typed), picture.taken))
            moment = next((each for each in moments if each.startswith(day)), "")
            places[name] = Place(picture.text(document_key), (day, moment))
    timed = {(document, day) for document, (day, moment) in places.values() if moment}
    clear = {n: p for n, p in places.items() if p.key[1] or (p.document, p.key[0]) not in timed}
    return clear, "when they were taken"
