"""Leave out of pretraining the pictures that are scored."""

import logging
from collections.abc import Mapping
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cutline.cleaning.settings import LeakSettings
from cutline.core.errors import CutlineError
from cutline.core.folders import write_artifact
from cutline.core.parquet import write_rows
from cutline.corpus.artifact import REJECTS, Corpus, in_splits
from cutline.corpus.fingerprints import as_matrix, read_fingerprints
from cutline.pictures.fingerprint import are_related
from cutline.pictures.near_duplicates import first_matches

log = logging.getLogger(__name__)

HELD_OUT = ("val", "test")
BY_ID, BY_HASH = "scored picture, by id", "scored picture, by hash"


def drop_leaks(
    corpus: Corpus, scored: Mapping[str, Path], settings: LeakSettings, out: Path
) -> None:
    """Write the corpus's captions, less those of train pictures that are held out anywhere.

    That is in the val or test split of a set that a task scores, or of the corpus itself.
    """
    own = read_fingerprints(corpus.path)
    train = in_splits(own, ["train"])
    sets = {key: read_fingerprints(path) for key, path in sorted(scored.items())}
    ids, prints, found = pl.DataFrame(train.select(["image_id"])), as_matrix(train), []
    for name, table in (sets | {"this corpus": own}).items():
        held = in_splits(table, HELD_OUT)
        twins = pl.DataFrame(held.select(["image_id", "split"])).with_row_index("row")
        twins = twins.with_columns(
            detail=pl.format("{}, in {} of {}", "image_id", "split", pl.lit(name))
        )
        if settings.by_id and _share_names(own, table):
            found.append(_reasons(ids, twins, "image_id", BY_ID))
        if settings.by_hash:
            rows = ids.with_columns(row=pl.Series(first_matches(prints, as_matrix(held))))
            found.append(_reasons(rows, twins, "row", BY_HASH))
    none = pl.DataFrame(REJECTS.empty_table())
    leaks = pl.concat([none, *found]).unique("source", keep="first", maintain_order=True)
    if len(leaks) and len(leaks) == len(ids):
        raise CutlineError(
            f"every train picture is also scored, such as {leaks['source'][0]} as "
            f"{leaks['detail'][0]}; give the corpus and the scored set the same splits"
        )
    is_leak = pc.is_in(corpus.captions["image_id"], leaks["source"].to_arrow().cast(pa.string()))
    with write_artifact(out, "training captions") as (folder, facts):
        pq.write_table(corpus.captions.filter(pc.invert(is_leak)), folder / "captions.parquet")
        write_rows(folder / "rejects.parquet", REJECTS, leaks.to_dicts())
        facts["left_out"] = {why: len(leaks.filter(reason=why)) for why in (BY_ID, BY_HASH)}
    log.info("left out %d of %d train pictures, as they are scored", len(leaks), len(ids))


def _reasons(train: pl.DataFrame, twins: pl.DataFrame, key: str, reason: str) -> pl.DataFrame:
    """Rows of rejects for the train pictures that have a twin by `key`."""
    joined = train.join(twins, on=key, maintain_order="left")
    return joined.select(source="image_id", reason=pl.lit(reason), detail="detail")


def _share_names(own: pa.Table, other: pa.Table) -> bool:
    """Whether one id means one picture in both sets. Unrelated ones may each have an 0001.jpg."""
    rows = pc.index_in(own["image_id"], other["image_id"].combine_chunks())
    if rows.null_count == len(rows):
        return False
    return are_related(
        as_matrix(own.filter(rows.is_valid())), as_matrix(other.take(rows.drop_null()))
    )
