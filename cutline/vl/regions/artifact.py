"""Store a set's regions, one per row.

A picture's rows are adjacent, and its first row is the whole picture.
"""

import hashlib
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cutline.core import ranks
from cutline.core.errors import CutlineError
from cutline.core.folders import read_manifest, write_artifact
from cutline.core.parquet import read_batches, schema

KIND = "set of regions"
REGIONS = schema(
    image_id=pa.string(),
    box=pa.list_(pa.float32()),
    feature=pa.list_(pa.float16()),
    classes=pa.list_(pa.float16()),
    given=pa.bool_(),
)
WHOLE = np.array([[0, 0, 1, 1]], np.float32)
_PICTURES_A_GROUP, _GROUPS_A_SHARD = 64, 256


@dataclass(frozen=True)
class PictureRegions:
    """One picture's regions: the whole picture, then any annotated boxes, then the others."""

    boxes: np.ndarray  # (R, 4): x1, y1, x2, y2 as fractions, and so true at any scale
    features: np.ndarray  # (R, D)
    classes: np.ndarray  # (R, K): each row sums to 1, or is 0 where the class is unknown
    given: int = 0

    def __len__(self) -> int:
        return len(self.boxes)


@dataclass(frozen=True)
class RegionShape:
    """The feature width and the classes, on which all region sets of one model must agree."""

    width: int
    classes: int
    background: bool  # whether class 0 is the background

    @classmethod
    def read(cls, folder: Path) -> "RegionShape":
        facts = read_manifest(folder, KIND)
        return cls(facts["width"], facts["classes"], facts["background"])


def write_regions(
    out: Path, pictures: Iterable[tuple[str, PictureRegions]], background: bool = False
) -> dict[str, Any]:
    """Write each picture's regions to Parquet shards, and return the manifest's facts."""
    waiting, shapes = iter(pictures), set()
    with write_artifact(out, KIND) as (folder, facts):
        facts.update(pictures=0, regions=0, only_whole=0)
        groups = enumerate(iter(lambda: list(islice(waiting, _PICTURES_A_GROUP)), []))
        for shard, shard_groups in groupby(groups, lambda group: group[0] // _GROUPS_A_SHARD):
            path = folder / f"{shard:05d}.parquet"
            with closing(pq.ParquetWriter(path, REGIONS, use_dictionary=["image_id"])) as writer:
                for _, group in shard_groups:
                    for image_id, regions in group:
                        shapes.add((regions.features.shape[1], regions.classes.shape[1]))
                        _require_storable(image_id, regions, shapes)
                        facts["pictures"] += 1
                        facts["regions"] += len(regions)
                        facts["only_whole"] += len(regions) == 1
                    writer.write_table(_table(group))
        width, classes = shapes.pop()
        facts.update(width=width, classes=classes, background=background and classes > 0)
    return facts


def _require_storable(image_id: str, regions: PictureRegions, shapes: Collection[object]) -> None:
    if len(shapes) > 1:
        raise CutlineError(f"{image_id}: its features or classes are not as wide as the others'")
    if not (np.abs(regions.features) <= np.finfo(np.float16).max).all():
        raise CutlineError(f"{image_id}: its features are not finite in half precision")
    if not np.isfinite(regions.boxes).all() or not np.isfinite(regions.classes).all():
        raise CutlineError(f"{image_id}: its boxes or classes are not finite")


def _table(group: list[tuple[str, PictureRegions]]) -> pa.Table:
    def lists(name: str, dtype: type) -> pa.Array:
        rows: np.ndarray = np.concatenate([getattr(regions, name) for _, regions in group]).astype(
            dtype
        )
        ends = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
        return pa.ListArray.from_arrays(ends, rows.ravel())

    columns = [
        [image_id for image_id, regions in group for _ in range(len(regions))],
        lists("boxes", np.float32),
        lists("features", np.float16),
        lists("classes", np.float16),
        [0 < row <= regions.given for _, regions in group for row in range(len(regions))],
    ]
    return pa.table(columns, schema=REGIONS)


class RegionFile:
    """Gives random access to the regions of some pictures, through a memory-mapped file."""

    def __init__(self, folder: Path, numbers: dict[str, int], scratch: Path) -> None:
        """Copy the regions to `scratch`. `numbers` maps each picture's id to an index from 0."""
        self.shape, self._path = RegionShape.read(folder), scratch
        sizes = {"box": 4, "feature": self.shape.width, "classes": self.shape.classes}
        self._record = np.dtype(
            [*((n, "f4" if n == "box" else "f2", (s,)) for n, s in sizes.items()), ("given", "?")],
            align=True,
        )
        self._map: np.memmap | None = None
        self.counts = np.zeros(len(numbers), np.int64)
        self._starts = np.full(len(numbers), np.iinfo(np.int64).max)
        digest, written = hashlib.sha256(), 0
        with ranks.written_once(scratch) as file:
            for shard in sorted(folder.glob("*.parquet")):
                for batch in read_batches(shard, REGIONS, 1024):
                    owners = np.array([numbers.get(i, -1) for i in batch["image_id"].to_pylist()])
                    kept, owners = batch.filter(owners >= 0), owners[owners >= 0]
                    records = np.zeros(len(kept), self._record)
                    for name, size in sizes.items():
                        records[name] = kept[name].flatten().to_numpy().reshape(len(kept), size)
                    records["given"] = kept["given"].to_numpy(zero_copy_only=False)
                    np.add.at(self.counts, owners, 1)
                    np.minimum.at(self._starts, owners, written + np.arange(len(owners)))
                    written += len(owners)
                    file.write(data := records.tobytes())
                    digest.update(data)
        if not self.counts.all():
            lacking = next(name for name, number in numbers.items() if not self.counts[number])
            raise CutlineError(f"{folder}: has no regions for '{lacking}'; run `dvc repro`")
        self.digest = digest.hexdigest()

    def __getitem__(self, number: int) -> PictureRegions:
        if self._map is None:
            self._map = np.memmap(self._path, self._record, mode="r")
        start = self._starts[number]
        rows = np.asarray(self._map)[start : start + self.counts[number]]
        return PictureRegions(
            rows["box"], rows["feature"], rows["classes"], int(rows["given"].sum())
        )

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_map": None}
