import logging
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cutline.core.history import read_history
from cutline.learn.callbacks import ProgressBar
from tests.helpers import picture, rows, tiny


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def interrupted(pretrain_into, monkeypatch, caplog):
    """Start a run and break it off in step 6, which lies in its second epoch."""
    monkeypatch.setenv("CUTLINE_CHECKPOINT_SECONDS", "0")
    caplog.set_level(logging.INFO, "cutline")

    def stop(self, step, loss, examples):
        if step == 6:
            raise KeyboardInterrupt

    def go(folder, settings):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(ProgressBar, "step", stop)
            pretrain_into(folder, settings)
        assert not (folder / "model").exists()

    return go


@pytest.mark.parametrize(
    ("objective", "optimizer"), [("bicaption", "adamw"), ("mlm", "sgd"), ("tokens", "adamw")]
)
def test_a_resumed_run_writes_the_same_bytes_with_other_workers(
    pretrain_into, interrupted, tmp_path, monkeypatch, caplog, objective, optimizer
):
    train = {"steps": 9, "optimizer": optimizer, "lookahead_steps": 4, "snapshots": 2}
    settings = tiny(objective=objective, image_size=48, train=train)
    pretrain_into(tmp_path / "whole", settings)
    interrupted(tmp_path / "broken", settings)
    monkeypatch.setenv("CUTLINE_WORKERS", "2")
    pretrain_into(tmp_path / "broken", settings)
    assert "resuming from step 5" in caplog.text
    for name in ("model", "curves"):
        assert contents(tmp_path / "broken" / name) == contents(tmp_path / "whole" / name)


@pytest.mark.parametrize("changed", ["setting", "caption", "picture"])
def test_changed_settings_or_data_start_afresh(
    pretrain_into, interrupted, scenes, tmp_path, caplog, changed
):
    interrupted(tmp_path, tiny())
    corpus = shutil.copytree(scenes / "corpus", tmp_path / "corpus")
    if changed != "setting":
        file = corpus / ("captions.parquet" if changed == "caption" else "images/00000.parquet")
        table = rows(file)
        if changed == "caption":  # swapped, so that the vocabulary stays the same
            table[0]["text"], table[1]["text"] = table[1]["text"], table[0]["text"]
        else:
            table = [row | {"image": picture()} for row in table]
        pq.write_table(pa.Table.from_pylist(table), file)
    pretrain_into(tmp_path, tiny(seed=1) if changed == "setting" else tiny(), corpus)
    assert "resuming" not in caplog.text
    assert len(list((tmp_path / "state").iterdir())) == 1


def test_the_model_folder_says_what_it_was_trained_on(model, scenes):
    train = [row for row in rows(scenes / "corpus/captions.parquet") if row["split"] == "train"]
    assert (
        f"({len(train) // 3} pictures, {len(train)} captions)" in (model / "README.md").read_text()
    )
    history = read_history(model)
    assert list(history["val/loss"]) == [3, 6]
    both = history["train/forward"][6] + history["train/backward"][6]
    assert history["train/loss"][6] == pytest.approx(both)
    assert [path.name for path in (model / "snapshots").iterdir()] == ["step-000000003.safetensors"]
    curve = (model.parent / "curves/plots/metrics/val/loss.tsv").read_text().split()
    assert list(map(float, curve[3::2])) == list(history["val/loss"].values())


def test_progress_shows_the_rate_and_the_time_left(monkeypatch, caplog):
    from cutline.learn import callbacks as monitor
    from cutline.learn.checkpoint import Progress

    caplog.set_level(logging.INFO, "cutline")
    monkeypatch.setattr(monitor.time, "monotonic", iter([100, 102]).__next__)
    bar = ProgressBar(steps=41)
    bar.start(Progress(step=10))
    bar.step(11, 1.5, 64)
    monkeypatch.undo()
    assert "step 11/41  loss 1.500  32.0 images/s  0:01:00 left" in caplog.text
