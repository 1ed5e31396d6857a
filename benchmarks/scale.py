"""Each stage's time, peak memory and disk, on a corpus and on one ten times as large.

Run it on idle cores, on Linux: python benchmarks/scale.py DATA

The pictures are Flickr8k's, shifted and flipped so that none repeats. Each caption joins halves
of two of its captions, as stages do a repeated text once. A third corpus, of 20 pictures, shows
what a stage's start-up costs.
"""

import io
import json
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import chdir
from itertools import islice, product
from pathlib import Path

from PIL import Image, ImageChops, ImageOps
from recipe import write_csv
from record import record

import cutline
from cutline.workspace.plan import blueprint

SIZES = (10_000, 100_000, 20)  # start-up comes last, when the libraries' files are cached
METRICS = ("seconds", "megabytes", "megabytes_disk")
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
    "vl": {
        "uniter": {
            "bert": "google/bert_uncased_L-2_H-128_A-2",
            "regions": "r",
            "corpora": ["c"],
            "objectives": {"mrc_kl": 0},
            "train": BRIEF["train"],
        }
    },
}


def write_source(data, folder, count):
    lines = (data / "flickr8k/Flickr8k.token.txt").read_text(encoding="utf-8").splitlines()
    captions, rng = [line.split("\t")[1].split() for line in lines], random.Random(0)
    with zipfile.ZipFile(data / "flickr8k/images.zip") as archive:
        files = [archive.read(name) for name in archive.namelist() if name.endswith(".jpg")]
    folder.mkdir()
    rows = []
    changes = product((False, True), range(0, 160, 32), range(0, 160, 32), files)
    for number, (flipped, x, y, file) in enumerate(islice(changes, count)):
        image = ImageChops.offset(Image.open(io.BytesIO(file)), x, y)
        (ImageOps.flip(image) if flipped else image).save(folder / f"{number}.jpg")
        first, second = rng.sample(captions, 2)
        words = first[: len(first) // 2] + second[len(second) // 2 :]
        rows.append((f"{number}.jpg", " ".join(words)))
    write_csv(folder / "captions.csv", [("image", "caption"), *rows])


def measure(stage):
    """Seconds, and megabytes of memory and of output."""
    code = (
        "import re, runpy; runpy.run_module('stages.run', run_name='__main__');"
        r"print(re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1])"
    )
    start = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", code, stage.plan])) * 1024
    seconds, files = time.perf_counter() - start, Path(stage.out).rglob("*")
    return seconds, peak / 1e6, sum(file.stat().st_size for file in files) / 1e6


def main():
    for size in SIZES:
        with tempfile.TemporaryDirectory() as name:
            write_source(Path(sys.argv[1]), photos := Path(name, "photos"), size)
            cutline.init(workspace := Path(name, "w"), data=photos)
            (workspace / "params.yaml").write_text(json.dumps(PARAMS))
            cutline.check(workspace)
            with chdir(workspace):
                waiting = [s for s in blueprint().stages if s.kind not in ("report", "examples")]
                while waiting:
                    stage = next(s for s in waiting if all(Path(p).exists() for p in s.inputs))
                    waiting.remove(stage)
                    for metric, value in zip(METRICS, measure(stage), strict=True):
                        record(stage.name, str(size), metric, value, n=size)


if __name__ == "__main__":
    main()
