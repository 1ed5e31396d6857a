"""Convert picture sequences into captions and events, and pictures into embeddings."""

from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cutline.core.errors import CutlineError
from cutline.core.folders import write_artifact
from cutline.core.parquet import Row, write_rows
from cutline.corpus.artifact import CAPTIONS
from cutline.dynamics import events
from cutline.encoders.embedder import unit
from cutline.encoders.embeddings import write_embeddings
from cutline.vl.regions.artifact import RegionFile
from cutline.vl.task_sets import SEQUENCES, is_synthetic, pages_in


def picture_sentences(sequences: Path) -> pa.Table:
    """Return the sentences of the pictures themselves, without VisualCOMET's befores and afters."""
    return SEQUENCES.read(sequences).filter(pc.field("relation") == "now")


def as_captions(sequences: Path) -> pa.Table:
    """Return the pictures' sentences in the schema of a corpus's captions."""
    table = picture_sentences(sequences)
    blank = pa.nulls(len(table), pa.string())
    return pa.table(
        [table[n] if n in table.schema.names else blank for n in CAPTIONS.names], CAPTIONS
    )


def write_events(sequences: Path, column: str, out: Path) -> None:
    """Store each picture and the next as an event pair, by their `text` or their `image_id`."""
    rows = list(_neighbours(picture_sentences(sequences), column))
    for split in ("train", "val"):
        if len({row["sequence"] for row in rows if row["split"] == split}) < 2:
            raise CutlineError(
                f"{sequences.name}: a metric needs two sequences of several pictures in train, and "
                "two outside it; add sequences, or change val_share"
            )
    with write_artifact(out, events.KIND) as (folder, facts):
        write_rows(folder / "events.parquet", events.EVENTS, rows)
        facts["synthetic"] = is_synthetic(sequences)


def _neighbours(table: pa.Table, column: str) -> Iterator[Row]:
    for name, pages in pages_in(table):
        about = {"sequence": name, "split": "train" if pages[0][0]["split"] == "train" else "val"}
        shown = (dict.fromkeys(row[column] for row in page) for page in pages)
        for first, second in pairwise(shown):
            for earlier, later in product(first, second):
                yield about | {"earlier": earlier, "later": later, "now": "both"}


def embed_pictures(
    keys: pa.Table, ids: pa.ChunkedArray, regions: Path, scratch: Path, out: Path
) -> None:
    """Write `keys`, each with the feature of its whole picture, at unit length."""
    distinct = pc.unique(ids)
    numbers = {name: number for number, name in enumerate(distinct.to_pylist())}
    stored = RegionFile(regions, numbers, scratch / "regions")
    vectors = np.memmap(
        scratch / "vectors", np.float32, "w+", shape=(len(numbers), stored.shape.width)
    )
    for number in numbers.values():
        vectors[number] = unit(stored[number].features[0].astype(np.float32))
    rows = pc.index_in(ids, distinct).to_numpy()
    write_embeddings(out, keys, vectors, rows, f"regions.{regions.parent.name}")
