"""A table of captioned pictures, or a JSON file in any layout that its keys tell."""

from collections.abc import Iterator

from cutline.corpus.readers.coco import json_records
from cutline.corpus.readers.columns import CAPTION
from cutline.corpus.readers.files import File
from cutline.corpus.readers.finder import Finder
from cutline.corpus.readers.genome import description_records, is_genome
from cutline.corpus.readers.records import Record
from cutline.corpus.readers.tables import (
    ABOUT,
    load_json,
    object_rows,
    pair_roles,
    read_rows,
    table_records,
)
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
    caption = CAPTION.choose(settings.caption_column)
    roles = [*pair_roles(caption, settings, finder), *ABOUT]
    if file.suffix != ".json":
        return table_records(file, read_rows(file, roles, settings), caption, finder, split)
    document = load_json(file, settings.encoding)
    if not as_rows and not settings.caption_column:
        if is_genome(document, "regions"):
            return description_records(file, document, finder)
        if is_visualcomet(document):
            return event_records(file, document, finder, split, ["now"])
    if isinstance(document, list):
        rows = object_rows(file, enumerate(document, 1), roles)
        return table_records(file, rows, caption, finder, split)
    return json_records(file, document, finder)
