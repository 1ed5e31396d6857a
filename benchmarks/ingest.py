"""Ingest's speed against a plain Pillow loop, and its peak memory against the size of its input.

Run it on idle cores, on Linux: python benchmarks/ingest.py
"""

import io
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from record import record

import cutline

FEW, MANY = 200, 2000


def photos(count):
    """Synthetic JPEGs of 2 megapixels. A trailing number makes each file distinct."""
    noise = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(noise).resize((1600, 1200)).save(buffer, "JPEG", quality=85)
    return [buffer.getvalue() + b"%d" % number for number in range(count)]


def write_sources(folder, count):
    images = photos(count)
    (folder / "loose").mkdir(parents=True)
    for number, data in enumerate(images):
        (folder / f"loose/{number}.jpg").write_bytes(data)
        (folder / f"loose/{number}.txt").write_text(f"picture {number}")
    with tarfile.open(folder / "shard.tar", "w") as archive:
        archive.add(folder / "loose", "samples")
    table = pa.table({"jpg": images, "caption": ["a picture"] * count})
    pq.write_table(table, folder / "one_row_group.parquet", write_batch_size=16)
    return sum(map(len, images)) / 2**20


def plain_loop(folder):
    for path in folder.glob("*.jpg"):
        with Image.open(path) as image:
            small = image.convert("RGB").resize((512, 384), Image.Resampling.BICUBIC)
            small.save(io.BytesIO(), "JPEG", quality=90)


def peak_megabytes(source, out):
    code = (
        "import re, sys, cutline; cutline.ingest(*sys.argv[1:]);"
        r"print(re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1])"
    )
    return int(subprocess.check_output([sys.executable, "-c", code, source, out])) / 1024


def rate(work):
    start = time.perf_counter()
    work()
    return FEW / (time.perf_counter() - start)


def main():
    with tempfile.TemporaryDirectory() as name:
        few, many, out = (Path(name, part) for part in ("few", "many", "out"))
        sizes = write_sources(few, FEW), write_sources(many, MANY)
        ingest = cutline.ingest  # imported before the clock starts
        ours = rate(lambda: ingest(few / "loose", out))
        plain = rate(lambda: plain_loop(few / "loose"))
        record("photos", "cutline", "rate", ours, n=FEW)
        record("photos", "baseline", "rate", plain, n=FEW)
        print(f"peak memory for {sizes[0]:.0f} MB and {sizes[1]:.0f} MB of pictures:")
        for source in ("loose", "shard.tar", "one_row_group.parquet"):
            for count, folder in ((FEW, few), (MANY, many)):
                record(
                    source, "cutline", f"megabytes@{count}", peak_megabytes(folder / source, out)
                )


if __name__ == "__main__":
    main()
