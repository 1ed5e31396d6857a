"""Keep each group of near-duplicate pictures in one split."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cutline.artifacts import fingerprints
from cutline.artifacts.corpus import SPLITS
from cutline.artifacts.parquet import read_batches
from cutline.images.fingerprint import SIZE
from cutline.images.neighbours import duplicate_groups

log = logging.getLogger(__name__)


@dataclass
class Register:
    """Every stored picture's fingerprint and split."""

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
        """Cut from train any split in which the source puts no picture. Say if any has moved."""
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
        numbers = duplicate_groups(prints)
        groups: dict[int, list[int]] = {}
        for row in np.flatnonzero(np.bincount(numbers)[numbers] > 1).tolist():
            groups.setdefault(numbers[row], []).append(row)
        names, counts = list(self.ids), Counter[str]()
        for rows in groups.values():
            # By content, so that the order and the names of the files decide nothing.
            leader = min(
                rows,
                key=lambda row: (not self.given[row], crc32(prints[row].data), self.splits[row]),
            )
            for row in rows:
                names[row] = self.ids[rows[0]]
                if move and not self.given[row] and self.splits[row] != self.splits[leader]:
                    self.splits[row] = self.splits[leader]
                    counts["moved"] += 1
            counts.update(groups=1, pictures=len(rows))
            counts["across_splits"] += len({self.splits[row] for row in rows}) > 1
        column = pa.Array.from_buffers(pa.binary(SIZE), len(prints), [None, pa.py_buffer(prints)])
        table = pa.table([self.ids, self.splits, names, column], schema=fingerprints.FINGERPRINTS)
        pq.write_table(table, folder / fingerprints.FILE, row_group_size=16_384)
        if groups:
            log.info(
                "%(pictures)d pictures are near-duplicates, in %(groups)d groups; %(moved)d moved "
                "to their group's split, and %(across_splits)d groups lie across splits",
                counts,
            )
        return {name: counts[name] for name in ("groups", "pictures", "moved", "across_splits")}

    def restate(self, path: Path, schema: pa.Schema) -> Counter[str]:
        """Rewrite a table of rows with its pictures' splits as they now are, and count them."""
        split_of = dict(zip(self.ids, self.splits, strict=True))
        counts, scratch = Counter[str](), path.with_suffix(".moved")
        with pq.ParquetWriter(scratch, schema) as writer:
            for batch in read_batches(path, schema, 65_536):
                splits = pa.array(map(split_of.get, batch["image_id"].to_pylist()), pa.string())
                place = schema.get_field_index("split")
                writer.write_batch(batch.set_column(place, schema.field(place), splits))
                counts.update({s: pc.sum(pc.equal(splits, s)).as_py() for s in SPLITS})
        scratch.replace(path)
        return counts
