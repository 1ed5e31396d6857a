"""Parquet files held to a schema."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cutline.core.errors import CutlineError
from cutline.core.folders import read_manifest, write_artifact

Row = Mapping[str, Any]
_GROUP_ROWS = 4096


def schema(**columns: pa.DataType) -> pa.Schema:
    """A schema in which every column is required and holds no nulls."""
    return pa.schema([pa.field(name, kind, nullable=False) for name, kind in columns.items()])


def write_rows(path: Path, expected: pa.Schema, rows: Sequence[Row]) -> None:
    pq.write_table(pa.Table.from_pylist(rows, expected), path)


def write_tables(path: Path, expected: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Write tables as one file, in row groups of a fixed size.

    The file is thus the same however the rows were divided among the tables.
    """
    with pq.ParquetWriter(path, expected, use_dictionary=False) as writer:
        held = expected.empty_table()
        for table in tables:
            held = pa.concat_tables([held, table.cast(expected)])
            while len(held) >= _GROUP_ROWS:
                writer.write_table(held[:_GROUP_ROWS].combine_chunks())
                held = held[_GROUP_ROWS:]
        if len(held):
            writer.write_table(held.combine_chunks())


def read_table(path: Path, expected: pa.Schema) -> pa.Table:
    return pa.Table.from_batches(read_batches(path, expected, 65_536), expected)


def read_batches(path: Path, expected: pa.Schema, rows: int) -> Iterator[pa.RecordBatch]:
    """Stream the schema's columns. A nullable one may be absent from the file."""
    with open_parquet(path, path) as file:
        present = [name for name in expected.names if name in file.schema_arrow.names]
        if missing := [f.name for f in expected if f.name not in present and not f.nullable]:
            raise CutlineError(f"{path}: lacks the column '{missing[0]}'")
        seen = 0
        for batch in file.iter_batches(rows, columns=present, use_threads=False):
            columns = [
                batch[field.name].cast(field.type)
                if field.name in present
                else pa.nulls(len(batch), field.type)
                for field in expected
            ]
            for field, column in zip(expected, columns, strict=True):
                if column.null_count and not field.nullable:
                    row = seen + column.is_null().to_pylist().index(True) + 1
                    raise CutlineError(f"{path}, row {row}: '{field.name}' is empty")
            seen += len(batch)
            yield pa.RecordBatch.from_arrays(columns, schema=expected)


@contextmanager
def open_parquet(source: Any, name: object) -> Iterator[pq.ParquetFile]:
    """Open for streaming: a large row group is read a piece at a time."""
    try:
        with pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise CutlineError(f"{name}: cannot be read as Parquet: {error}") from None


def refuse_to_replace(path: Path, columns: Sequence[str], kind: str) -> None:
    """Raise if the path exists, unless it is a Parquet file with exactly these columns."""
    with suppress(CutlineError), open_parquet(path, path) as file:
        if file.schema_arrow.names == list(columns):
            return
    if path.exists():
        raise CutlineError(f"{path}: is not an earlier {kind}; choose a new file")


class RowWriter:
    """Appends rows to a file, holding one row group at a time."""

    def __init__(self, path: Path, expected: pa.Schema, **options: Any) -> None:
        self._writer = pq.ParquetWriter(path, expected, **options)
        self._schema = expected
        self._rows: list[Row] = []
        self._bytes = 0

    def add(self, row: Row, size: int = 256) -> None:
        """Add a row of about `size` bytes."""
        self._rows.append(row)
        self._bytes += size
        if self._bytes >= 8 << 20:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        if self._rows:
            self._writer.write_table(pa.Table.from_pylist(self._rows, self._schema))
        self._rows, self._bytes = [], 0


@dataclass(frozen=True)
class TableArtifact:
    """A kind of artifact that is one small table."""

    kind: str
    columns: pa.Schema

    def write(self, path: Path, rows: Sequence[Row]) -> None:
        with write_artifact(path, self.kind) as (folder, _):
            write_rows(folder / f"{self.kind}.parquet", self.columns, rows)

    def read(self, path: Path) -> list[Row]:
        read_manifest(path, self.kind)
        return list(read_table(path / f"{self.kind}.parquet", self.columns).to_pylist())


def grouped(rows: Iterable[Row], *keys: str) -> dict[Any, list[Row]]:
    """Group rows by their value of one key, or by the tuple of their values of several."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        key = tuple(row[key] for key in keys) if len(keys) > 1 else row[keys[0]]
        groups.setdefault(key, []).append(row)
    return groups
