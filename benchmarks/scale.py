"""Each stage's time, peak memory and disk, on a corpus and on one ten times as large.

Run it on idle cores, on Linux: python benchmarks/scale.py DATA

The pictures are Flickr8k's, shifted so that none repeats, and each has one of its captions. A
third corpus, of 20 pictures, shows what a stage's start-up costs.
"""

import io
import json
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import chdir
from pathlib import Path

from PIL import Image, ImageChops
from recipe import write_csv

import cutline
from cutline.workspace.plan import blueprint

SIZES = (20, 1875, 18_750)
TINY = {"architecture": "test_resnet", "image_size": 64}
BRIEF = {"corpus": "c", "train": {"steps": 20, "batch_size": 16, "validations": 0}}
PARAMS = {
    "corpora": {"c": {"source": "input/captions.csv", "clean": True}},
    "backbones": {
        "frozen": TINY,
        "adapted": TINY | BRIEF | {"objective": "contrastive", "adapter": {"views": 1}},
        "captioner": TINY | BRIEF | {"vocab_size": 1000, "head": {"width": 64}},
    },
    "regions": {"r": {"backbone": "frozen", "grid": 2, "classes": "none", "sets": ["c"]}},
}


def write_source(data, folder, count):
    lines = (data / "flickr8k/Flickr8k.token.txt").read_text(encoding="utf-8").splitlines()
    folder.mkdir()
    with zipfile.ZipFile(data / "flickr8k/images.zip") as archive:
        members, rows = {Path(name).name: name for name in archive.namelist()}, []
        for key, text in (line.split("\t") for line in lines):
            name, _, number = key.partition("#")
            if name in members and len(rows) < count:
                image = Image.open(io.BytesIO(archive.read(members[name])))
                ImageChops.offset(image, 32 * int(number)).save(folder / f"{len(rows)}.jpg")
                rows.append((f"{len(rows)}.jpg", text))
    write_csv(folder / "captions.csv", [("image", "caption"), *rows])


def measure(stage):
    """Seconds, and megabytes of memory and of output."""
    code = (
        f"import re, stages.{stage.module} as stage; stage.main();"
        r"print(re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1])"
    )
    start = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", code, stage.plan])) * 1024
    seconds, files = time.perf_counter() - start, Path(stage.job.out).rglob("*")
    return seconds, peak / 1e6, sum(file.stat().st_size for file in files) / 1e6


def main():
    found = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as name:
            write_source(Path(sys.argv[1]), photos := Path(name, "photos"), size)
            cutline.init(workspace := Path(name, "w"), data=photos)
            (workspace / "params.yaml").write_text(json.dumps(PARAMS))
            cutline.check(workspace)
            with chdir(workspace):
                waiting = [s for s in blueprint().stages if s.module not in ("report", "examples")]
                while waiting:
                    stage = next(s for s in waiting if all(Path(p).exists() for p in s.inputs))
                    waiting.remove(stage)
                    found.setdefault(stage.name, []).append(measure(stage))
    more = SIZES[2] - SIZES[1]
    for name, (least, small, large) in found.items():
        net = (large[0] - least[0]) / max(1e-3, small[0] - least[0])
        print(
            f"{name}: {least[0]:.1f}, {small[0]:.1f} and {large[0]:.1f} s "
            f"(ratio {large[0] / small[0]:.1f}, or {net:.1f} less start-up); "
            f"{small[1]:.0f} and {large[1]:.0f} MB (ratio {large[1] / small[1]:.2f}); "
            f"each further pair takes {1e3 * (large[0] - small[0]) / more:.2f} ms, "
            f"{1e3 * (large[1] - small[1]) / more:.1f} kB of memory and "
            f"{1e3 * (large[2] - small[2]) / more:.2f} kB of disk"
        )


if __name__ == "__main__":
    main()
