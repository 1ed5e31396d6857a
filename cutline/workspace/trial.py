"""Run one stage's trial (see `estimate`) in its own process, and print its costs as JSON."""

import json
import sys
import threading
import time
from pathlib import Path

import psutil

from cutline.core.trial import Sample
from cutline.workspace.console import console
from cutline.workspace.plan import Plan

ROW_BYTES = 2000  # of memory for each caption; benchmarks/scale.py shows 800 to 1,900


def _watch_memory() -> list[int]:
    """Sample this process's memory in a thread, and return a one-item list that holds the peak.

    The operating system's own peak would start from that of the parent process.
    """
    process, peak = psutil.Process(), [0]

    def watch() -> None:
        while True:
            peak[0] = max(peak[0], process.memory_info().rss)
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    return peak


def main() -> None:
    folder, peak = Path(sys.argv[1]), _watch_memory()
    with console():
        cost = Plan.model_validate_json(sys.stdin.buffer.read()).load().trial(folder)
    torch = sys.modules.get("torch")
    measurements = {
        "seconds": cost.start + cost.work,
        "memory": peak[0] + ROW_BYTES * Sample.read(folder).captions,
        "disk": round(cost.disk),
        "gpu_memory": torch.cuda.max_memory_reserved() if torch else 0,
    }
    print(json.dumps(measurements))


if __name__ == "__main__":
    main()
