"""`cutline train` run again after a small change, beside its first run.

    python benchmarks/train_again.py more DATA WORKSPACE
    python benchmarks/train_again.py corrected DATA WORKSPACE

WORKSPACE must be new, and the cache empty but for the downloaded base.

more       The first run lacks every fiftieth picture of ww2photos. Encoding is timed from the log's
           line that starts it to the one that starts the fit, so it includes the captions.
corrected  One caption is corrected, among 10,000 synthetic pictures with a tiny random base. Each
           picture is a mosaic of four of ww2photos's, 1,280 by 960 pixels, with one's caption.
"""

import csv
import io
import logging
import random
import shutil
import sys
import time
import zipfile
from pathlib import Path

from PIL import Image
from record import record
from train_quality import table

import cutline

sys.path.append(str(Path(__file__).parents[1]))
from tests.towers import tiny_base


class Clock(logging.Handler):
    def __init__(self):
        super().__init__()
        self.lines = {}

    def emit(self, record):
        self.lines[record.getMessage().partition(" ")[0]] = record.getMessage(), record.created


def timed(source, workspace):
    logger, clock, began = logging.getLogger("cutline"), Clock(), time.time()
    logger.handlers = [clock]
    logger.setLevel(logging.INFO)
    cutline.train(source, workspace)
    (line, start), (_, end) = clock.lines["encoding"], clock.lines["fitting"]
    print(f"{line}: {end - start:.1f} s; the whole command {time.time() - began:.0f} s", flush=True)
    return end - start


def more(data, workspace):
    photos, source = Path(data, "ww2photos"), Path(f"{workspace}-photos")
    source.mkdir(parents=True)
    shutil.copy(photos / "images.zip", source)
    header, *rows = (photos / "captions.csv").read_text("utf-8").splitlines(keepends=True)
    seconds = []
    for some_rows in ([row for number, row in enumerate(rows, 1) if number % 50], rows):
        (source / "captions.csv").write_text("".join([header, *some_rows]), "utf-8")
        seconds.append(timed(source, workspace))
    for run, each in zip(("first", "again"), seconds, strict=True):
        record("more", run, "seconds_encoding", each)


def write_mosaics(photos, source, count=10_000):
    rows, rng = table(photos / "captions.csv"), random.Random(0)
    with zipfile.ZipFile(photos / "images.zip") as archive:
        tiles = [
            Image.open(io.BytesIO(archive.read(row["image"]))).resize((640, 480)) for row in rows
        ]
    source.mkdir(parents=True)
    with (source / "captions.csv").open("w", encoding="utf-8", newline="") as file:
        (writer := csv.writer(file)).writerow(["image", "caption"])
        for number in range(count):
            chosen, mosaic = rng.sample(range(len(rows)), 4), Image.new("RGB", (1280, 960))
            for place, row in enumerate(chosen):
                mosaic.paste(tiles[row], (640 * (place % 2), 480 * (place // 2)))
            mosaic.save(source / f"{number}.jpg")
            writer.writerow([f"{number}.jpg", rows[chosen[0]]["caption"]])


def corrected(data, workspace):
    source, base = Path(f"{workspace}-mosaics"), tiny_base(Path(f"{workspace}-base").resolve())
    if not source.exists():
        write_mosaics(Path(data, "ww2photos"), source)
    logging.basicConfig(format="%(relativeCreated)7.0f ms  %(message).80s")
    logging.getLogger("cutline").setLevel(logging.INFO)

    def seconds():
        began = time.perf_counter()
        cutline.train(source, workspace, base=base)
        return time.perf_counter() - began

    record("corrected", "first", "seconds", seconds())
    with cutline.Collection.open(workspace) as collection:
        collection.work.correct(collection.search()[0].id, "A corrected caption.")
    record("corrected", "again", "seconds", seconds())


if __name__ == "__main__":
    {"more": more, "corrected": corrected}[sys.argv[1]](*sys.argv[2:])
