"""The whole demo, as a new user runs it."""

import pytest

import cutline
from tests.helpers import repro, run

pytestmark = pytest.mark.acceptance


def test_every_objective_clearly_beats_an_untrained_model(tmp_path):
    run("cutline", "init", tmp_path / "demo")
    assert "report" in repro(tmp_path / "demo")
    top1 = {r.model: r for r in cutline.results(tmp_path / "demo") if r.metric == "top1"}
    for model in ("bicaption", "mlm", "tokens", "magazine"):
        assert top1[model].low > top1["random"].high
    assert "Synthetic data" in (tmp_path / "demo/data/report/index.html").read_text("utf-8")
    assert repro(tmp_path / "demo") == set()
