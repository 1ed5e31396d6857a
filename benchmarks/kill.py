"""Kill a run at random moments, run it again, and compare its artifacts with an unbroken run's.

python benchmarks/kill.py FOLDER [KILLS]

Half of the kills hit `dvc repro`, and half the flow. Each is a SIGKILL to every process of the run.
A run that has been killed goes on, and may be killed again, until it ends.
"""

import hashlib
import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from record import record_share
from ruamel.yaml import YAML

import cutline

PARAMS = {
    "demo": {"captioned": 60, "labelled": 48},
    "corpora": {
        "scenes": {
            "source": "data/demo/captioned/pairs.csv",
            "images": "data/demo/captioned/images.zip",
            "val_share": 0.2,
        }
    },
    "labelled": {"vehicles": {"source": "data/demo/labelled.zip"}},
    "backbones": {
        "a": {
            "corpus": "scenes",
            "architecture": "test_resnet",
            "image_size": 32,
            "vocab_size": 100,
            "head": {"width": 32},
            "train": {"steps": 120, "batch_size": 8, "optimizer": "adamw", "backbone_lr": 0.003},
        }
    },
    "tasks": {"t": {"labelled": "vehicles", "draws": 2}},
    "report": {"umap_points": 0, "examples": 0},
}
COMMANDS = {"dvc repro": ["dvc", "repro"], "the flow": [sys.executable, "-m", "pipeline"]}
# Sums depend on the number of threads, which the flow would choose.
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "CUTLINE_CHECKPOINT_SECONDS": "1"}


def fresh(workspace: Path) -> Path:
    shutil.rmtree(workspace, ignore_errors=True)
    cutline.init(workspace)
    YAML().dump(PARAMS, workspace / "params.yaml")
    cutline.check(workspace)
    return workspace


def run(command: list[str], workspace: Path, seconds: float | None) -> int | None:
    """Its exit status, or None if it was killed."""
    with (workspace.parent / "log").open("a") as log:
        process = psutil.Popen(command, cwd=workspace, env=ENVIRONMENT, stdout=log, stderr=log)
    with suppress(psutil.TimeoutExpired):
        return process.wait(seconds)
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):
            each.kill()
    process.wait()
    return None


def artifacts(workspace: Path) -> dict[str, str]:
    files = (file for file in (workspace / "data").rglob("*") if file.is_file())
    return {
        str(f.relative_to(workspace)): hashlib.sha256(f.read_bytes()).hexdigest() for f in files
    }


def main(folder: Path, wanted: int) -> None:
    rng, workspace = random.Random(0), folder / "workspace"
    for name, command in COMMANDS.items():
        fresh(workspace)
        start = time.perf_counter()
        if run(command, workspace, None):
            sys.exit(f"the unbroken run failed; see {folder / 'log'}")
        seconds, expected = time.perf_counter() - start, artifacts(workspace)
        kills = good = runs = 0
        while kills < wanted // 2:
            fresh(workspace)
            run_kills = 0
            while True:
                moment = rng.uniform(0.5, seconds / 3) if kills + run_kills < wanted // 2 else None
                if (status := run(command, workspace, moment)) is not None:
                    break
                run_kills += 1
            wrong = {path for path, _ in artifacts(workspace).items() ^ expected.items()}
            if status or wrong:
                print(
                    f"{name}: exit status {status}; these differ: {sorted(wrong)[:5]}", flush=True
                )
                subprocess.run(["tail", "-n", "5", folder / "log"], check=False)
            kills, runs, good = (
                kills + run_kills,
                runs + 1,
                good + run_kills * (not status and not wrong),
            )
        print(f"{name}: {runs} runs")
        record_share(name, "cutline", "unchanged", good, kills)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 50)
