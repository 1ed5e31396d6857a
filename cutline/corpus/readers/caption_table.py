"""A table of captioned pictures, or a JSON file in any layout that its keys tell."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from cutline.corpus.readers.coco import json_records
from cutline.corpus.readers.files import File
from cutline.corpus.readers.finder import Finder
from cutline.corpus.readers.genome import description_records, is_genome
from cutline.corpus.readers.records import Record, log_once
from cutline.corpus.readers.tables import (
    FIELDS,
    TableRow,
    as_text,
    load_json,
    object_rows,
    pair_roles,
    read_rows,
    table_records,
)
from cutline.corpus.readers.templates import caption_role, holds_terms
from cutline.corpus.readers.visualcomet import event_records, is_visualcomet
from cutline.corpus.settings import CorpusSettings


def caption_table(
    file: File,
    finder: Finder,
    split: str | None,
    settings: CorpusSettings,
    *,
    as_rows: bool = False,
) -> Iterator[Record]:
    """Read records from a table of captions, or from a JSON file in any known layout."""
    caption = caption_role(settings.caption_column, settings.caption)
    roles = [*pair_roles(caption, settings, finder), FIELDS]

    def records(rows: Iterator[TableRow]) -> Iterator[Record]:
        head = list(islice(rows, 200 if len(settings.caption_column) > 1 else 0))
        templates = settings.caption or _joining(settings.caption_column, head)
        return table_records(file, chain(head, rows), caption, finder, split, templates)

    if file.suffix != ".json":
        return records(read_rows(file, roles, settings))
    document = load_json(file, settings.encoding)
    if not as_rows and not caption.chosen:
        if is_genome(document, "regions"):
            return description_records(file, document, finder)
        if is_visualcomet(document):
            return event_records(file, document, finder, split, ["now"])
    if isinstance(document, list):
        return records(object_rows(file, enumerate(document, 1), roles))
    return json_records(file, document, finder)


def _joining(columns: Sequence[str], head: Sequence[TableRow]) -> list[str]:
    """Return a template that joins the columns, if one holds keywords such as "Russia"."""
    rows = [row["caption"] for _, row in head if isinstance(row, dict)]
    if not any(holds_terms(list(map(as_text, column))) for column in zip(*rows, strict=True)):
        return []
    template = ", ".join(f"{{{name}}}" for name in columns)
    log_once(
        "a caption column holds keywords rather than sentences, so the columns are joined, "
        f"as with --caption '{template}'"
    )
    return [template]
