"""Scores with their intervals, and the predictions behind them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from cutline.core.folders import read_manifest, write_artifact, write_json
from cutline.core.parquet import Row, read_table, schema, write_rows

RESULTS = schema(
    model=pa.string(),
    task=pa.string(),
    metric=pa.string(),
    value=pa.float64(),
    low=pa.float64(),
    high=pa.float64(),
    n=pa.int64(),
)
PREDICTIONS = schema(image_id=pa.string(), label=pa.string(), predicted=pa.string())


@dataclass(frozen=True)
class Result:
    """A score and its 95% interval, from `n` scored examples."""

    model: str
    task: str
    metric: str
    value: float
    low: float
    high: float
    n: int

    @property
    def is_headline(self) -> bool:
        """False for a breakdown: `top1/CLASS` for one class, or `top1@STEP` for a snapshot."""
        return "/" not in self.metric and not self.metric.startswith("top1@")


def write_results(folder: Path, results: Sequence[Result]) -> None:
    write_rows(folder / "results.parquet", RESULTS, [vars(result) for result in results])


def write_headlines(folder: Path, results: Sequence[Result]) -> None:
    """Write the headline results to metrics.json, for `dvc metrics show`."""
    write_json(
        folder / "metrics.json", {r.metric: round(r.value, 4) for r in results if r.is_headline}
    )


def read_results(folder: Path) -> list[Result]:
    return [Result(**row) for row in read_table(folder / "results.parquet", RESULTS).to_pylist()]


@dataclass(frozen=True)
class Scores:
    """The results and predictions of one model on one task."""

    results: list[Result]
    predictions: list[Row]
    method: str  # in words, for the report

    def write(self, path: Path) -> None:
        with write_artifact(path, "scores") as (folder, facts):
            write_results(folder, self.results)
            write_rows(folder / "predictions.parquet", PREDICTIONS, self.predictions)
            write_headlines(folder, self.results)
            facts["method"] = self.method

    @classmethod
    def read(cls, path: Path) -> "Scores":
        method = read_manifest(path, "scores")["method"]
        predictions = read_table(path / "predictions.parquet", PREDICTIONS)
        return cls(read_results(path), predictions.to_pylist(), method)
