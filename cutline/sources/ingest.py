"""Turn a source into a corpus or a labelled set."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from cutline.artifacts.corpus import CAPTIONS, CLASSES, LABELS
from cutline.artifacts.folder import write_artifact
from cutline.artifacts.parquet import RowWriter, write_rows
from cutline.config.data import CorpusSettings, LabelledSettings
from cutline.config.params import validate
from cutline.errors import CutlineError, listing
from cutline.sources.captioned import caption_records
from cutline.sources.collect import Kept, collect, screen
from cutline.sources.cut import cut
from cutline.sources.labelled import Classes, label_records
from cutline.sources.records import Problem, Record

log = logging.getLogger(__name__)

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def ingest(
    source: Paths, out: str | os.PathLike[str], *, images: Paths = (), **settings: Any
) -> dict[str, Any]:
    """Read captioned pictures in any supported format, and write a corpus to `out`.

    Args:
        source: A caption file, folder or zip, or several.
        out: A new folder, or an earlier corpus to replace.
        images: Folders or zips that hold the pictures, if they are not beside the source.
        **settings: Any key of a `corpora` entry in params.yaml, such as `caption_column`.

    Returns:
        Counts: `images` and `rows` by split, and `rejected` and `left_out` by reason.
    """
    values = {"source": _strings(source), "images": _strings(images), **settings}
    return ingest_corpus(validate(CorpusSettings, values), Path(out))


def ingest_corpus(settings: CorpusSettings, out: Path, **about: object) -> dict[str, Any]:
    if any(Path(path).resolve() == out.resolve() for path in settings.source):
        raise CutlineError(f"{out}: is the source itself; choose a new folder")

    def records() -> Iterator[Record]:
        return screen(caption_records(settings), "caption", settings)

    def keep(row: Kept) -> Problem | None:
        if settings.max_captions and row.number >= settings.max_captions:
            return Problem("over max_captions", fault=False)
        captions.add({"id": f"{row.image_id}#{row.number}", **vars(row)}, 256 + len(row.text))
        return None

    with write_artifact(out, "corpus") as (folder, facts):
        with closing(RowWriter(folder / "captions.parquet", CAPTIONS)) as captions:
            chosen = (
                cut(records, settings.max_images, settings) if settings.max_images else records()
            )
            counts = collect(chosen, settings, folder, keep).facts()
        facts.update(counts, **about)
    return counts


def ingest_labelled(settings: LabelledSettings, out: Path, **about: object) -> None:
    classes = Classes(settings)
    label_of: dict[str, str] = {}

    def keep(row: Kept) -> Problem | None:
        if row.number:
            first = label_of[row.image_id]
            reason = "repeated row" if first == row.text else "second label"
            return Problem(reason, f"{row.image_id} is already {first}", fault=first != row.text)
        label_of[row.image_id] = row.text
        labels.add({"label": row.text, **vars(row)})
        return None

    with write_artifact(out, "labelled set") as (folder, facts):
        with closing(RowWriter(folder / "labels.parquet", LABELS)) as labels:
            records = screen(label_records(settings, classes), "label", settings)
            facts.update(collect(records, settings, folder, keep).facts(), **about)
        found = set(label_of.values())
        names = classes.listed or {label: label for label in sorted(found)}
        if absent := [label for label in names if label not in found]:
            log.warning("listed classes with no picture are left out: %s", listing(absent))
        rows = [{"label": label, "name": name} for label, name in names.items() if label in found]
        write_rows(folder / "classes.parquet", CLASSES, rows)


def _strings(paths: Paths) -> list[str]:
    return [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
