"""Callbacks that show a run: a progress bar, and DVCLive curves."""

import logging
import time
from collections import deque
from datetime import timedelta
from pathlib import Path

import rich.console
import rich.progress
from dvclive import Live

from cutline.learn.checkpoint import Progress
from cutline.learn.loop import Callback

log = logging.getLogger(__name__)

LINE_SECONDS = 20


class ProgressBar(Callback):
    """Shows training progress as a bar on a terminal, or else as an occasional log line."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._recent: deque[float] = deque(maxlen=200)  # when each step ended
        self._validation = ""
        self._printed_at = 0.0
        console = rich.console.Console(stderr=True)
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(bar_width=None),
            rich.progress.TextColumn("{task.description}"),
            console=console,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=steps)

    def start(self, progress: Progress) -> None:
        self._recent.append(time.monotonic())
        self._bar.update(self._task, completed=progress.step)
        self._bar.start()

    def log(self, step: int, values: dict[str, float]) -> None:
        if "val/loss" in values:
            self._validation = f"  val {values['val/loss']:.3f}"

    def step(self, step: int, loss: float, examples: int) -> None:
        now = time.monotonic()
        seconds = max(now - self._recent[0], 1e-9) / len(self._recent)
        self._recent.append(now)
        left = timedelta(seconds=round(seconds * (self._steps - step)))
        status = (
            f"step {step}/{self._steps}  loss {loss:.3f}{self._validation}  "
            f"{examples / seconds:.1f} images/s  {left} left"
        )
        self._bar.update(self._task, completed=step, description=status)
        if self._bar.disable and (now - self._printed_at > LINE_SECONDS or step == self._steps):
            log.info("%s", status)
            self._printed_at = now

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()


class Curves(Callback):
    """Writes the history where `dvc plots show` finds it, while the run goes on."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def start(self, progress: Progress) -> None:
        self._live = Live(str(self._folder), save_dvc_exp=False, dvcyaml=None)
        for step, values in progress.history:
            self.log(step, values)

    def log(self, step: int, values: dict[str, float]) -> None:
        self._live.step = step
        for name, value in values.items():
            self._live.log_metric(name, value)

    def close(self) -> None:
        if hasattr(self, "_live"):
            self._live.make_summary()
