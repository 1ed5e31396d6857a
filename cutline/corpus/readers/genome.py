"""Visual Genome (Krishna et al.): region descriptions as captions, and its questions."""

from collections.abc import Iterator
from typing import Any

from cutline.corpus.readers.files import File
from cutline.corpus.readers.finder import Finder
from cutline.corpus.readers.records import Problem, Record
from cutline.corpus.readers.tables import as_text


def is_genome(document: object, key: str) -> bool:
    """Whether a JSON document lists pictures, each with its entries under `key`."""
    return isinstance(document, list) and any(
        isinstance(each, dict) and isinstance(each.get(key), list) and picture_id(each)
        for each in document[:10]
    )


def picture_id(picture: dict[str, Any]) -> str:
    """Return a picture's id, which early releases call `id`, and later ones `image_id`."""
    return as_text(picture.get("image_id", picture.get("id")))


def genome_entries(
    file: File, document: list[Any], key: str, finder: Finder
) -> Iterator[tuple[Record, dict[str, Any]]]:
    """Yield each entry, with a record of its picture that has no text yet."""
    for number, each in enumerate(document, 1):
        where = f"{file.path}:{number}"
        entries = each.get(key) if isinstance(each, dict) else None
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            yield Record(where, Problem("malformed row", f"it has no list of {key}")), {}
            continue
        record = Record(where, finder.find(f"{picture_id(each)}.jpg"))
        yield from ((record, entry) for entry in entries)


def description_records(file: File, document: list[Any], finder: Finder) -> Iterator[Record]:
    """Yield each region's phrase as a caption of the whole picture, as UNITER does."""
    for record, region in genome_entries(file, document, "regions", finder):
        yield Record(record.source, record.picture, as_text(region.get("phrase")))
