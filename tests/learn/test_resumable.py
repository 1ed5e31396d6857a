import pyarrow as pa
import pytest

from cutline.core.parquet import schema, write_tables
from cutline.core.state import State
from cutline.learn.resumable import in_parts
from tests.helpers import rows, write

NUMBERS = schema(number=pa.int64())


def test_a_stopped_pass_goes_on_unless_its_input_has_changed(tmp_path, monkeypatch):
    source, starts = write(tmp_path / "in/file", "one").parent, []

    def go(name, stop=None):
        def work(done):
            starts.append(done)
            for start in range(done, 10_000, 1000):
                if start == stop:
                    raise KeyboardInterrupt
                yield 1000, pa.table({"number": range(start, start + 1000)})

        write_tables(tmp_path / name, NUMBERS, in_parts(State(tmp_path / "s"), "", [source], work))
        return (tmp_path / name).read_bytes()

    unbroken = go("unbroken")
    monkeypatch.setenv("CUTLINE_CHECKPOINT_SECONDS", "0")
    for stop in (3000, 7000):
        write(source / "file", str(stop))
        with pytest.raises(KeyboardInterrupt):
            go("broken", stop)
    assert go("resumed") == unbroken and starts == [0, 0, 0, 7000]
    assert [row["number"] for row in rows(tmp_path / "resumed")] == list(range(10_000))
    assert not list((tmp_path / "s").iterdir())
