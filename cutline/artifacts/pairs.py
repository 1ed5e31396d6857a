"""Each caption with its best matches on other pictures."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cutline.artifacts.folder import FORMAT_VERSION
from cutline.artifacts.parquet import open_parquet, schema
from cutline.errors import CutlineError

KIND = "set of pairs"
FILE = "pairs.parquet"
PAIRS = schema(id=pa.string(), match_id=pa.string(), score=pa.float64())


def write_pairs(path: Path, columns: Mapping[str, object]) -> None:
    stamp = {"kind": KIND, "format_version": str(FORMAT_VERSION)}
    partial = path.with_name(f".{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, PAIRS.with_metadata(stamp)), partial)
    partial.replace(path)


def refuse_to_overwrite(path: Path) -> None:
    """Only an earlier file of pairs may be replaced."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    try:
        with open_parquet(path, path) as file:
            is_pairs = file.schema_arrow.names == PAIRS.names
    except CutlineError:
        is_pairs = False
    if not is_pairs:
        raise CutlineError(f"{path}: is not an earlier file of pairs; choose a new file")
