"""Prevent test leakage: remove training pictures that also appear in a val or test set."""

import logging
from collections.abc import Mapping
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cutline.cleaning.settings import LeakSettings
from cutline.core.errors import CutlineError, counted
from cutline.core.folders import write_artifact
from cutline.core.parquet import write_rows
from cutline.corpus.artifact import REJECTS, Corpus, in_splits
from cutline.corpus.fingerprints import as_matrix, read_fingerprints
from cutline.pictures.fingerprint import are_related
from cutline.pictures.near_duplicates import first_matches

log = logging.getLogger(__name__)

HELD_OUT = ("val", "test")
BY_ID = "same id as a val or test picture"
BY_HASH = "near-duplicate of a val or test picture"


def drop_leaks(
    corpus: Corpus, scored: Mapping[str, Path], settings: LeakSettings, out: Path
) -> None:
    """Write the corpus's captions, without those of training pictures that are held out.

    A picture is held out if it is in the val or test split of a set in `scored`, or of the corpus
    itself.
    """
    corpus_prints = read_fingerprints(corpus.path)
    train = in_splits(corpus_prints, ["train"])
    sets = {key: read_fingerprints(path) for key, path in sorted(scored.items())}
    ids, prints, leak_tables = pl.DataFrame(train.select(["image_id"])), as_matrix(train), []
    for name, table in (sets | {"this corpus": corpus_prints}).items():
        held = in_splits(table, HELD_OUT)
        held_out_ids = pl.DataFrame(held.select(["image_id", "split"])).with_row_index("row")
        held_out_ids = held_out_ids.with_columns(
            detail=pl.format("{}, in {} of {}", "image_id", "split", pl.lit(name))
        )
        if settings.by_id and _ids_are_comparable(corpus_prints, table):
            leak_tables.append(_reasons(ids, held_out_ids, "image_id", BY_ID))
        if settings.by_hash:
            rows = ids.with_columns(row=pl.Series(first_matches(prints, as_matrix(held))))
            leak_tables.append(_reasons(rows, held_out_ids, "row", BY_HASH))
    none = pl.DataFrame(REJECTS.empty_table())
    leaks = pl.concat([none, *leak_tables]).unique("source", keep="first", maintain_order=True)
    if len(leaks) and len(leaks) == len(ids):
        raise CutlineError(
            "every training picture also appears in a val or test set (for example, "
            f"{leaks['source'][0]} matches {leaks['detail'][0]}); give the corpus and that set "
            "the same splits"
        )
    is_leak = pc.is_in(corpus.captions["image_id"], leaks["source"].to_arrow().cast(pa.string()))
    with write_artifact(out, "training captions") as (folder, facts):
        pq.write_table(corpus.captions.filter(pc.invert(is_leak)), folder / "captions.parquet")
        write_rows(folder / "rejects.parquet", REJECTS, leaks.to_dicts())
        facts["left_out"] = {why: len(leaks.filter(reason=why)) for why in (BY_ID, BY_HASH)}
    if len(leaks):
        log.info(
            "not training on %s that a val or test set also contains",
            counted(len(leaks), "picture"),
        )


def _reasons(
    train: pl.DataFrame, held_out_ids: pl.DataFrame, key: str, reason: str
) -> pl.DataFrame:
    """Build a reject row for each training picture that matches a held-out one on `key`."""
    joined = train.join(held_out_ids, on=key, maintain_order="left")
    return joined.select(source="image_id", reason=pl.lit(reason), detail="detail")


def _ids_are_comparable(corpus_prints: pa.Table, other: pa.Table) -> bool:
    """Whether equal ids mean the same picture in two sets.

    Unrelated sets may each have their own 0001.jpg.
    """
    rows = pc.index_in(corpus_prints["image_id"], other["image_id"].combine_chunks())
    if rows.null_count == len(rows):
        return False
    return are_related(
        as_matrix(corpus_prints.filter(rows.is_valid())), as_matrix(other.take(rows.drop_null()))
    )
