"""Leave out of pretraining the pictures that are scored."""

import logging
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cutline.artifacts.corpus import REJECTS, Corpus, in_splits
from cutline.artifacts.fingerprints import as_matrix, read_fingerprints
from cutline.artifacts.folder import write_artifact
from cutline.artifacts.parquet import write_rows
from cutline.config.data import LeakSettings
from cutline.errors import CutlineError
from cutline.images.fingerprint import are_related
from cutline.images.neighbours import first_matches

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
    ids, prints = train["image_id"].to_pylist(), as_matrix(train)
    sets = {key: read_fingerprints(path) for key, path in sorted(scored.items())}
    leaks: dict[str, tuple[str, str]] = {}  # by picture: the reason, and what it is the same as
    for name, table in (sets | {"this corpus": own}).items():
        held = in_splits(table, HELD_OUT)
        by_id = pc.index_in(train["image_id"], held["image_id"].combine_chunks()).fill_null(-1)
        by_hash = first_matches(prints, as_matrix(held))
        ways = (
            (BY_ID, settings.by_id and _share_names(own, table), by_id.to_numpy()),
            (BY_HASH, settings.by_hash, by_hash),
        )
        for reason, wanted, matches in ways:
            for row in (matches >= 0).nonzero()[0] if wanted else ():
                twin, split = (held[column][matches[row]] for column in ("image_id", "split"))
                leaks.setdefault(ids[row], (reason, f"{twin}, in {split} of {name}"))
    if ids and len(leaks) == len(ids):
        raise CutlineError(
            f"every train picture is also scored, such as {ids[0]} as {leaks[ids[0]][1]}; give the "
            "corpus and the scored set the same splits"
        )
    is_leak = pc.is_in(corpus.captions["image_id"], pa.array(leaks, pa.string()))
    rejects = [{"source": i, "reason": why, "detail": twin} for i, (why, twin) in leaks.items()]
    counts = {why: sum(row["reason"] == why for row in rejects) for why in (BY_ID, BY_HASH)}
    with write_artifact(out, "training captions") as (folder, facts):
        pq.write_table(corpus.captions.filter(pc.invert(is_leak)), folder / "captions.parquet")
        write_rows(folder / "rejects.parquet", REJECTS, rejects)
        facts["left_out"] = counts
    log.info("left out %d of %d train pictures, as they are scored", len(leaks), len(ids))


def _share_names(own: pa.Table, other: pa.Table) -> bool:
    """Whether one id means one picture in both sets. Unrelated ones may each have an 0001.jpg."""
    rows = pc.index_in(own["image_id"], other["image_id"].combine_chunks())
    if rows.null_count == len(rows):
        return False
    return are_related(
        as_matrix(own.filter(rows.is_valid())), as_matrix(other.take(rows.drop_null()))
    )
