"""Children that end when their parent does, however it ends, and on whichever machine they run.

The parent holds the child's standard input open, and never writes to it. So closing it, or dying,
tells the child to stop. ssh and srun pass that on, which they do not do for every signal.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil


def when_abandoned(stop: Callable[[], None], *, pass_on: bool = True) -> None:
    """Call `stop` when the input closes. Children get an empty input, unless `pass_on` is set.

    On Windows, Python hangs as it starts if another process is waiting on its input.
    """
    watched = os.dup(0)
    if not pass_on:
        with Path(os.devnull).open("rb") as empty:
            os.dup2(empty.fileno(), 0)

    def watch() -> None:
        while os.read(watched, 1024):
            pass
        stop()

    threading.Thread(target=watch, daemon=True).start()


def stop_descendants(patience: float = 5) -> None:
    """Terminate all descendant processes, and kill those still alive after `patience` seconds.

    They are not reaped here, so their parents still get their exit codes.
    """
    alive = psutil.Process().children(recursive=True)
    for process in alive:
        with suppress(psutil.Error):
            process.terminate()
    pause = threading.Event()
    for _ in range(round(10 * patience)):
        if not (alive := list(filter(_is_alive, alive))):
            return
        pause.wait(0.1)
    for process in alive:
        with suppress(psutil.Error):
            process.kill()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
