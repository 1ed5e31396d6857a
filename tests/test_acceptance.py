"""The whole demo, as a new user runs it."""

import pytest

import cutline
from tests.helpers import repro, run

pytestmark = pytest.mark.acceptance


def test_every_model_clearly_beats_its_baseline(tmp_path):
    run("cutline", "init", tmp_path / "demo")
    assert "report" in repro(tmp_path / "demo")
    top1 = {r.model: r for r in cutline.results(tmp_path / "demo") if r.metric == "top1"}
    for model in ("bicaption", "mlm", "tokens", "magazine"):
        assert top1[model].low > top1["random"].high
    found = {(r.task, r.model, r.metric): r for r in cutline.results(tmp_path / "demo")}
    by_text = {"vqa": 0.31, "vcr": 1 / 12, "event_order": 1 / 3, "image_order": 0.5}  # at best
    for task, ceiling in by_text.items():
        assert found[task, "text_only", "accuracy"].low <= ceiling + 0.01
        for model in ("uniter_dce", "vlbert_dce"):
            assert found[task, model, "accuracy/vs_text_only"].low > 0
    assert "Synthetic data" in (tmp_path / "demo/data/report/index.html").read_text("utf-8")
    assert repro(tmp_path / "demo") == set()
