"""A frozen backbone's features for views of a corpus's pictures. View 0 is the centre crop."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cutline.artifacts.folder import read_manifest, write_artifact
from cutline.artifacts.parquet import read_batches, schema
from cutline.artifacts.vector_file import VectorFile
from cutline.errors import CutlineError

KIND = "set of views"
FILE = "views.parquet"
VIEWS = schema(image_id=pa.string(), view=pa.int32(), vector=pa.list_(pa.float32()))


def write_views(
    out: Path, count: int, pieces: Iterable[tuple[Sequence[str], Sequence[int], np.ndarray]]
) -> None:
    """Train pictures have `count` views, and val pictures one."""
    with write_artifact(out, KIND) as (folder, facts):
        with pq.ParquetWriter(folder / FILE, VIEWS, use_dictionary=["image_id"]) as writer:
            for ids, views, vectors in pieces:
                rows = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
                writer.write_table(pa.table([ids, views, rows], VIEWS.names).cast(VIEWS))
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
