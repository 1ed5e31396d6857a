"""Store a benchmark's figures, from which docs/make_results.py makes the manual's tables.

Each script has one file, docs/results/SCRIPT/results.parquet. It has the columns of a report's
results.parquet, and also the commit and the processor. A figure replaces the earlier one of the
same task, model and metric, so the parts of a script can be run separately.
"""

import math
import platform
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from cutline.core.cache import lock_file
from cutline.core.results import RESULTS

ROOT = Path(__file__).resolve().parents[1]
RECORDED = RESULTS.append(pa.field("commit", pa.string())).append(
    pa.field("processor", pa.string())
)


def record(task, model, metric, value, low=math.nan, high=math.nan, n=1):
    """Print a figure and store it. `*estimate` fills the last four arguments."""
    interval = "" if math.isnan(low) else f" ({low:.4g} to {high:.4g})"
    print(f"{task}, {model}, {metric}: {value:.4g}{interval}, n = {n}", flush=True)
    key = {"task": task, "model": model, "metric": metric}
    row = key | {"value": float(value), "low": float(low), "high": float(high), "n": int(n)}
    path = ROOT / "docs/results" / Path(sys.argv[0]).stem / "results.parquet"
    path.parent.mkdir(exist_ok=True)
    with FileLock(lock_file(path)):
        rows = pq.read_table(path).to_pylist() if path.exists() else []
        others = [each for each in rows if not key.items() <= each.items()]
        pq.write_table(pa.Table.from_pylist([*others, row | provenance()], RECORDED), path)


def record_share(task, model, metric, hits, n):
    """Store `hits` of `n` as a share, with Wilson's interval."""
    # The import is late, as SciPy would add to the memory that some benchmarks measure.
    from cutline.core.intervals import share

    record(task, model, metric, *(share(np.arange(n) < hits) if n else (0, 0, 1, 0)))


@cache
def provenance():
    """The commit is marked `-dirty` if the package has changes that are not committed."""

    def git(*words):
        return subprocess.check_output(["git", "-C", ROOT, *words], text=True).strip()

    is_dirty = bool(git("status", "--porcelain", "--", "cutline", "pipeline", "stages"))
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return {
        "commit": git("rev-parse", "--short", "HEAD") + "-dirty" * is_dirty,
        "processor": named[1] if named else platform.processor(),
    }
