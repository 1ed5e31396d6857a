"""The outcome of one vision-language model on one task: per-example predictions, and results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cutline.core.folders import read_manifest, write_artifact
from cutline.core.parquet import Row, open_parquet, read_table, schema
from cutline.core.results import Result, read_results, write_headlines, write_results

KIND = "task outcome"
FILE = "predictions.parquet"
# Every further column is a metric, and is empty for the examples that it does not cover.
EXAMPLE = schema(
    id=pa.string(),
    group=pa.string(),  # what is resampled: its picture or sequence
    image_ids=pa.list_(pa.string()),
    text=pa.string(),
    truth=pa.string(),
    predicted=pa.string(),
)
TEXT_ONLY, BAG_OF_WORDS, FROZEN = "text_only", "bag_of_words", "frozen_linear"  # baselines
SHUFFLED = "shuffled/"  # starts a metric's name, for the run with the pictures shuffled


def as_table(rows: Sequence[Row]) -> pa.Table:
    """Build a table of predictions, in which every key that `EXAMPLE` lacks is a metric."""
    metrics = dict.fromkeys(key for row in rows for key in row if key not in EXAMPLE.names)
    return pa.Table.from_pylist(rows, _with_metrics(list(metrics)))


def _with_metrics(names: Sequence[str]) -> pa.Schema:
    return pa.schema([*EXAMPLE, *(pa.field(name, pa.float64()) for name in names)])


def metrics_of(predictions: pa.Table) -> list[str]:
    return list(predictions.column_names[len(EXAMPLE) :])


def values_of(predictions: pa.Table, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a metric's value and the group, for each example that the metric covers."""
    covered = predictions.select(["group", metric]).drop_null()
    return covered[metric].to_numpy(), covered["group"].to_numpy()


@dataclass(frozen=True)
class Outcome:
    predictions: pa.Table
    results: list[Result]  # the model's first, then those of its baselines
    method: str  # in words, for the report

    @contextmanager
    def write(self, path: Path) -> Iterator[Path]:
        """Write the outcomes, and yield their folder so that a task can add files."""
        with write_artifact(path, KIND) as (folder, facts):
            pq.write_table(self.predictions, folder / FILE)
            write_results(folder, self.results)
            write_headlines(folder, [r for r in self.results if r.model == self.results[0].model])
            facts["method"] = self.method
            yield folder

    @classmethod
    def read(cls, path: Path) -> "Outcome":
        method = read_manifest(path, KIND)["method"]
        with open_parquet(path / FILE, path / FILE) as file:
            columns = _with_metrics(file.schema_arrow.names[len(EXAMPLE) :])
        return cls(read_table(path / FILE, columns), read_results(path), method)
