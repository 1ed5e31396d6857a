"""What a training run logged: `history.parquet` in its model folder."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from cutline.core.parquet import read_table, schema, write_rows

HISTORY = schema(step=pa.int64(), name=pa.string(), value=pa.float64())


def write_history(folder: Path, points: Iterable[tuple[int, Mapping[str, float]]]) -> None:
    rows = [
        {"step": step, "name": name, "value": value}
        for step, values in points
        for name, value in values.items()
    ]
    write_rows(folder / "history.parquet", HISTORY, rows)


def read_history(folder: Path) -> dict[str, dict[int, float]]:
    """Read each logged quantity by step. The result is empty for a model that was not trained."""
    curves: dict[str, dict[int, float]] = {}
    if (path := folder / "history.parquet").exists():
        for row in read_table(path, HISTORY).to_pylist():
            curves.setdefault(row["name"], {})[row["step"]] = row["value"]
    return curves
