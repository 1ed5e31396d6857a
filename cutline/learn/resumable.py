"""Save a long pass over pictures in parts, so that an interrupted run can resume."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cutline.core import ranks
from cutline.core.folders import file_digest
from cutline.core.machine import Machine
from cutline.core.state import State

Work = Callable[[int], Iterable[tuple[int, pa.Table]]]
_MAX_ROWS_PER_PART = 16_384


def in_parts(state: State, settings: str, inputs: Iterable[Path], work: Work) -> Iterator[pa.Table]:
    """Finish the work, and then yield its tables to the first rank.

    Args:
        work: Takes the number of items to skip, and yields (item count, table) for the rest.
    """
    files = sorted(file for path in inputs for file in (path, *path.rglob("*")) if file.is_file())
    with state.run(settings, list(map(file_digest, files))) as folder:
        done = max((int(file.stem) for file in folder.glob("*.parquet")), default=0)
        ranks.wait()  # until all have looked
        if not ranks.is_first():
            return ranks.help_with(work(done))
        for count, table in _group_into_parts(work(done)):
            done += count
            pq.write_table(table, partial := folder / "partial", use_dictionary=False)
            partial.replace(folder / f"{done:015d}.parquet")
        yield from map(pq.read_table, sorted(folder.glob("*.parquet")))
    shutil.rmtree(folder)


def _group_into_parts(pieces: Iterable[tuple[int, pa.Table]]) -> Iterator[tuple[int, pa.Table]]:
    """Concatenate the tables into parts, as often as training would write a checkpoint."""
    seconds = Machine.from_environment().checkpoint_seconds
    count, tables, saved_at = 0, [], time.monotonic()
    for items, table in pieces:
        count += items
        tables.append(table)
        if count >= _MAX_ROWS_PER_PART or time.monotonic() - saved_at >= seconds:
            yield count, pa.concat_tables(tables)
            count, tables, saved_at = 0, [], time.monotonic()
    if tables:
        yield count, pa.concat_tables(tables)
