import logging
from types import SimpleNamespace

from cutline.core import progress


def test_the_time_left_comes_from_this_runs_own_rate(monkeypatch, caplog):
    now = iter([0, 10, 25, 30, 50])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(now)))
    meter = progress.ProgressMeter("picture", 1616, done=316)
    with caplog.at_level(logging.INFO):
        for count in (40, 60, 100, 1000):
            meter.advance(count)
    assert caplog.messages == [
        "picture 416/1616 done, 5 min left",
        "picture 1516/1616 done, 4 s left",
    ]
