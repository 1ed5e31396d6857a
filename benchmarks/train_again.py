"""`cutline train` after 2% more pictures arrive, beside its first run.

    python benchmarks/train_again.py DATA WORKSPACE

WORKSPACE must be new. The first run lacks every fiftieth picture of ww2photos. Encoding is timed
from the log's line that starts it to the one that starts the fit, so it includes the captions.
"""

import logging
import shutil
import sys
import time
from pathlib import Path

import cutline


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


def main(data, workspace):
    photos, source = Path(data, "ww2photos"), Path(f"{workspace}-photos")
    source.mkdir(parents=True)
    shutil.copy(photos / "images.zip", source)
    header, *rows = (photos / "captions.csv").read_text("utf-8").splitlines(keepends=True)
    seconds = []
    for some_rows in ([row for number, row in enumerate(rows, 1) if number % 50], rows):
        (source / "captions.csv").write_text("".join([header, *some_rows]), "utf-8")
        seconds.append(timed(source, workspace))
    print(f"ratio {seconds[1] / seconds[0]:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
