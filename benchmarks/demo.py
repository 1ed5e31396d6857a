"""Time `make install` and `make demo` in a fresh clone, and record the demo's synthetic scores.

    python benchmarks/demo.py FOLDER

FOLDER must be new. The install is timed with whatever wheels are already in uv's cache.
"""

import subprocess
import sys
import time
from pathlib import Path

from record import ROOT, record

import cutline


def main(clone):
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    for target in ("install", "demo"):
        began = time.perf_counter()
        subprocess.run(["make", target], cwd=clone, check=True)
        record("make", target, "seconds", time.perf_counter() - began)
    for result in cutline.results(clone):
        if result.metric in ("top1", "accuracy"):
            record(**vars(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
