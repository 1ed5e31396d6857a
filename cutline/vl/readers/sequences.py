"""Read ordered pictures with their sentences, from VisualCOMET or any table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cutline.core.folders import write_artifact
from cutline.core.parquet import Row
from cutline.corpus.collect import AcceptedRecord, collect, hashed_split, validate_records
from cutline.corpus.identity import hash_of
from cutline.corpus.readers.files import File, tidy
from cutline.corpus.readers.finder import Finder
from cutline.corpus.readers.formats import split_of_file
from cutline.corpus.readers.records import Picture, Problem, Record
from cutline.corpus.readers.roots import Roots
from cutline.corpus.readers.tables import (
    as_text,
    load_json,
    pair_roles,
    picture_in,
    read_rows,
    texts_in,
)
from cutline.corpus.readers.visualcomet import event_records, is_visualcomet
from cutline.dynamics.readers import POSITION, SEQUENCE, TEXT, positions_in
from cutline.vl.readers.questions import table_files
from cutline.vl.readers.settings import SequencesSettings
from cutline.vl.task_sets import RELATIONS, SEQUENCES


def ingest_sequences(settings: SequencesSettings, out: Path, **about: object) -> None:
    shown: dict[tuple[str, float], str] = {}

    def row(kept: AcceptedRecord) -> Row | Problem:
        sequence, position = place = kept.origin["sequence"], kept.origin["position"]
        if shown.setdefault(place, kept.image_id) != kept.image_id:
            return Problem("unclear order", f"{sequence} has two pictures at {position:g}")
        return kept.row()

    with write_artifact(out, SEQUENCES.kind) as (folder, facts):
        table = SEQUENCES.file, SEQUENCES.columns
        tally = collect(sequence_records(settings), settings, folder, table, row)
        facts.update(tally.facts(), duplicates=tally.duplicates, **about)


def sequence_records(settings: SequencesSettings) -> Iterator[Record]:
    """Yield the records, each with a split. A sequence never spans two splits."""
    splits: dict[str, str] = {}
    for record in validate_records(
        _records(settings), "sentence" if settings.captions else None, settings
    ):
        if not isinstance(record.picture, Picture) or not record.origin:
            yield record
            continue
        name = record.origin["sequence"]
        drawn = hashed_split(hash_of(name.encode()), settings)
        split = splits.setdefault(name, record.split or drawn)
        if record.split in (None, split):
            yield replace(record, split=split)
        else:
            yield Record(record.source, Problem("split conflict", f"{name} is already in {split}"))


def _records(settings: SequencesSettings) -> Iterator[Record]:
    roots = Roots(settings)
    for number, (file, root) in enumerate(table_files(roots, settings.source)):
        finder, split = roots.finder(root), split_of_file(file) if roots.several else None
        document = load_json(file, settings.encoding) if file.suffix == ".json" else None
        if isinstance(document, list) and is_visualcomet(document):
            yield from event_records(file, document, finder, split, RELATIONS)
        else:  # two tables may both count their sequences from 1
            yield from _table(file, finder, split, settings, f"{number}/" if number else "")


def _table(
    file: File, finder: Finder, split: str | None, settings: SequencesSettings, tag: str
) -> Iterator[Record]:
    text = replace(TEXT, required=settings.captions).choose(settings.text_column)
    roles = pair_roles(text, settings, finder)
    roles += [SEQUENCE.choose(settings.sequence_column), POSITION.choose(settings.position_column)]
    # The table is read twice, and not kept, as its rows may hold the pictures themselves.
    positions = positions_in(read_rows(file, roles, settings))
    for where, row in read_rows(file, roles, settings):
        if isinstance(row, Problem):
            yield Record(where, row)
            continue
        name, position = (
            tidy(as_text(row["sequence"][0])),
            positions.get(as_text(row["position"][0])),
        )
        if not name or position is None:
            detail = "it has no sequence, or its position is no number"
            yield Record(where, Problem("malformed row", detail))
            continue
        place = {"sequence": tag + name, "position": position, "relation": "now"}
        picture, given = picture_in(file, where, row, finder), "".join(texts_in(row["split"]))
        sentence = as_text(row["text"][0]) if settings.captions else ""
        yield Record(where, picture, sentence, given or split, place)
