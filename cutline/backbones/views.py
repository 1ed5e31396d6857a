"""A frozen backbone's features for views of a corpus's pictures. View 0 is the centre crop."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from cutline.core.errors import CutlineError
from cutline.core.folders import read_manifest, write_artifact
from cutline.core.parquet import read_batches, schema, write_tables
from cutline.core.vector_file import VectorFile

KIND = "set of views"
FILE = "views.parquet"
VIEWS = schema(image_id=pa.string(), view=pa.int32(), vector=pa.list_(pa.float32()))


def as_table(ids: Sequence[str], views: Sequence[int], vectors: np.ndarray) -> pa.Table:
    rows = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table([ids, views, rows], VIEWS.names).cast(VIEWS)


def write_views(out: Path, count: int, tables: Iterable[pa.Table]) -> None:
    """Train pictures have `count` views, and val pictures one."""
    with write_artifact(out, KIND) as (folder, facts):
        write_tables(folder / FILE, VIEWS, tables)
        facts["views"] = count


def count_views(folder: Path) -> int:
    return int(read_manifest(folder, KIND)["views"])


def map_views(folder: Path, ids: pa.Array, views: int, scratch: Path) -> VectorFile:
    """Row `views * i + v` is view v of picture i."""
    numbers = {name: number for number, name in enumerate(ids.to_pylist())}

    def pieces() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        found = 0
        for batch in read_batches(folder / FILE, VIEWS, 4096):
            owners = np.array([numbers.get(name, -1) for name in batch["image_id"].to_pylist()])
            view = batch["view"].to_numpy()
            kept = (owners >= 0) & (view < views)
            vectors = batch["vector"].flatten().to_numpy().reshape(len(batch), -1)
            found += kept.sum()
            yield (views * owners + view)[kept], vectors[kept]
        if found != views * len(ids):
            raise CutlineError(f"{folder}: was made for other pictures; run `dvc repro`")

    return VectorFile(scratch, views * len(ids), pieces())
