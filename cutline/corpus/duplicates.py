"""Keep each group of near-duplicate pictures in one split."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from zlib import crc32

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from cutline.core.errors import counted
from cutline.corpus import fingerprints
from cutline.pictures.fingerprint import SIZE
from cutline.pictures.near_duplicates import duplicate_groups

log = logging.getLogger(__name__)


@dataclass
class SplitAssigner:
    """Collects each stored picture's fingerprint and split, and then finalises the splits."""

    ids: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    given: list[bool] = field(default_factory=list)  # whether the source states the split
    drawn: list[str] = field(default_factory=list)  # the split that its hash gives
    prints: bytearray = field(default_factory=bytearray)

    def add(self, image_id: str, split: str, given: bool, drawn: str, fingerprint: bytes) -> None:
        self.drawn.append(drawn)
        self.ids.append(image_id)
        self.splits.append(split)
        self.given.append(given)
        self.prints += fingerprint

    def fill_splits(self) -> bool:
        """Fill from train any split that the source leaves empty. Return whether any moved."""
        stated = {split for split, given in zip(self.splits, self.given, strict=True) if given}
        rows = [
            row
            for row, (split, drawn) in enumerate(zip(self.splits, self.drawn, strict=True))
            if self.given[row] and split == "train" and drawn not in stated
        ]
        for row in rows:
            self.splits[row], self.given[row] = self.drawn[row], False
        return bool(rows)

    def settle(self, folder: Path, *, move: bool) -> dict[str, int]:
        """Find the groups, move their pictures together, and write the fingerprints.

        A split that the source gives never changes, so a group may still lie across two.
        """
        prints = np.frombuffer(self.prints, np.uint8).reshape(-1, SIZE)
        columns = {"image_id": self.ids, "split": self.splits, "given": self.given}
        # A group's split goes by content, so that the files' order and names decide nothing.
        leader = pl.col("split").sort_by(~pl.col("given"), "checksum", "split").first()
        stays = pl.col("given") | (not move)
        grouped = (
            pl.DataFrame(columns, {"image_id": pl.String, "split": pl.String, "given": pl.Boolean})
            .with_columns(
                number=pl.Series(duplicate_groups(prints), dtype=pl.Int64),
                checksum=pl.Series([crc32(row.data) for row in prints], dtype=pl.Int64),
            )
            .with_columns(
                group=pl.first("image_id").over("number"),
                settled=pl.when(stays).then("split").otherwise(leader.over("number")),
            )
        )
        shared = grouped.filter(pl.len().over("number") > 1)
        counts = {
            "groups": shared["number"].n_unique(),
            "pictures": len(shared),
            "moved": len(shared.filter(pl.col("split") != pl.col("settled"))),
            "across_splits": shared.filter(pl.n_unique("settled").over("number") > 1)[
                "number"
            ].n_unique(),
        }
        self.splits = grouped["settled"].to_list()
        column = pa.Array.from_buffers(pa.binary(SIZE), len(prints), [None, pa.py_buffer(prints)])
        stored = [self.ids, self.splits, grouped["group"].to_list(), column]
        table = pa.table(stored, schema=fingerprints.FINGERPRINTS)
        pq.write_table(table, folder / fingerprints.FILE, row_group_size=16_384)
        if counts["groups"]:
            log.info("%d pictures are near-duplicates of each other", counts["pictures"])
        if counts["moved"]:
            log.info("moved %s to the split of a duplicate", counted(counts["moved"], "picture"))
        if counts["across_splits"]:
            log.info(
                "left %s of near-duplicates across several splits, because the source gave those "
                "splits or group_duplicates is off",
                counted(counts["across_splits"], "group"),
            )
        return counts

    def rewrite_splits(self, path: Path, schema: pa.Schema) -> Counter[str]:
        """Rewrite a table with its pictures' final splits, and count the rows in each split."""
        splits, scratch = (
            pl.LazyFrame({"image_id": self.ids, "split": self.splits}),
            path.with_suffix(".moved"),
        )
        rows = pl.scan_parquet(path, glob=False).drop("split")
        rows = rows.join(splits, on="image_id", maintain_order="left").select(schema.names)
        counts = Counter[str]()
        with pq.ParquetWriter(scratch, schema) as writer:  # which keeps to the artifact's schema
            for piece in rows.collect_batches(chunk_size=65_536):
                writer.write_table(piece.to_arrow().cast(schema).combine_chunks())
                counts.update(dict(piece["split"].value_counts().iter_rows()))
        scratch.replace(path)
        return counts
