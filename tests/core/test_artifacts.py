import copy
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cutline import CutlineError
from cutline.core.folders import read_manifest, write_artifact
from cutline.corpus.artifact import Corpus
from cutline.corpus.shards import ImageFile, ShardWriter, StoredImage, read_images
from tests.helpers import write


def make(path, text, kind="thing"):
    with write_artifact(path, kind) as (folder, _):
        write(folder / "a.txt", text)


def test_a_failed_write_leaves_the_earlier_artifact(tmp_path):
    make(tmp_path / "out", "first")
    with pytest.raises(KeyError), write_artifact(tmp_path / "out", "thing") as (folder, _):
        write(folder / "a.txt", "second")
        raise KeyError
    assert (tmp_path / "out/a.txt").read_text() == "first"
    make(tmp_path / "out", "third")
    assert (tmp_path / "out/a.txt").read_text() == "third"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_users_files_are_never_replaced(tmp_path):
    write(tmp_path / "mine/notes.txt", "keep")
    make(tmp_path / "added", "x")
    write(tmp_path / "added/notes.txt", "keep")
    make(tmp_path / "other", "x", kind="model")
    for name in ("mine", "added", "other", "mine/notes.txt"):
        with pytest.raises(CutlineError, match="choose a new folder"):
            make(tmp_path / name, "new")
    assert (tmp_path / "added/notes.txt").read_text() == "keep"


def test_kind_and_version_are_checked(tmp_path):
    make(tmp_path / "out", "x")
    with pytest.raises(CutlineError, match="holds a thing, not a model"):
        read_manifest(tmp_path / "out", "model")
    write(tmp_path / "out/artifact.json", json.dumps({"kind": "thing", "format_version": 99}))
    with pytest.raises(CutlineError, match="upgrade cutline"):
        read_manifest(tmp_path / "out", "thing")


def test_shards_give_random_access_in_the_order_asked(tmp_path):
    writer = ShardWriter(tmp_path, shard_bytes=100)
    for number in range(20):
        writer.add(StoredImage(str(number), bytes([number]) * (20 + number), 1, 1, None))
    writer.close()
    assert len(list((tmp_path / "images").iterdir())) > 3
    images = ImageFile(tmp_path, ["17", "2", "9"], tmp_path / "scratch")
    assert [images[i] for i in range(3)] == [b"\x11" * 37, b"\x02" * 22, b"\x09" * 29]
    assert copy.deepcopy(images)[1] == b"\x02" * 22
    with pytest.raises(CutlineError, match="no image 'x'"):
        list(read_images(tmp_path, ["x"]))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"text": ["a", None]}, "row 2: 'text' is empty"),
        ({"split": ["train", "dev"]}, "row 2: split is 'dev'"),
        ({"text": None}, "lacks the column 'text'"),
    ],
)
def test_a_flawed_table_is_named_by_file_and_row(tmp_path, change, expected):
    columns = {"id": [1, 2], "image_id": ["a", "b"], "text": ["a", "b"], "split": ["train"] * 2}
    table = pa.table({name: values for name, values in (columns | change).items() if values})
    pq.write_table(table, tmp_path / "captions.parquet")
    with pytest.raises(CutlineError, match=f"captions.parquet.*{expected}"):
        Corpus.read(tmp_path)
