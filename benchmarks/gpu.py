"""The thesis's ResNet-50 at batch 256 on a GPU, fed from a corpus against one batch in memory.

    python benchmarks/gpu.py DATA

CUTLINE_COMPILE and CUTLINE_WORKERS apply. The pictures are mosaics of twelve Flickr8k photos,
which gives them COCO's size and the detail of real photographs.
"""

import io
import statistics
import sys
import tempfile
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from recipe import profile, write_csv

import cutline
from cutline.backbones.inputs import Inputs, build_model
from cutline.backbones.pretrain import hardware_of, parameter_groups, recipe_of
from cutline.backbones.settings import BackboneSettings
from cutline.backbones.tokenizer import Tokenizer
from cutline.core.settings import validate
from cutline.corpus.artifact import Corpus
from cutline.learn.loop import Callback, train

PICTURES, WARM_UP, TIMED, TURNS = 2048, 30, 150, 3


def mosaics(data, folder):
    with zipfile.ZipFile(data / "flickr8k/images.zip") as archive:
        files = [archive.read(name) for name in archive.namelist() if name.endswith(".jpg")]
    tiles = [np.asarray(Image.open(io.BytesIO(file)).convert("RGB")) for file in files[:1000]]
    lines = (data / "flickr8k/Flickr8k.token.txt").read_text(encoding="utf-8").splitlines()
    rows = [(f"{n % PICTURES}.jpg", line.split("\t")[1]) for n, line in enumerate(lines)]
    write_csv(folder / "captions.csv", [("image", "caption"), *rows])
    rng = np.random.default_rng(0)
    for number in range(PICTURES):
        grid = rng.integers(len(tiles), size=(3, 4) if number % 4 else (4, 3))
        pixels = np.vstack([np.hstack([tiles[tile] for tile in row]) for row in grid])
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=90)


def prepare(data, scratch):
    """The settings, and batches for the workers and for the device to decode."""
    mosaics(data, scratch / "photos")
    cutline.ingest(scratch / "photos/captions.csv", scratch / "corpus", short_side=480)
    settings = validate(BackboneSettings, profile("thesis")["backbones"]["janes_bicaption"])
    corpus = Corpus.read(scratch / "corpus")
    inputs = Inputs(corpus, Tokenizer.train(corpus.captions["text"].to_pylist(), 10_000))
    captions = inputs.train_captions()
    return settings, *(
        inputs.batches(captions, settings, scratch / str(way), training=True, for_device=way)
        for way in (False, True)
    )


class Clock(Callback):
    def __init__(self):
        self.times = []

    def step(self, *_):
        torch.cuda.current_stream().synchronize()
        self.times.append(time.perf_counter())


def rate(model, settings, batches, hardware):
    clock, recipe = Clock(), replace(recipe_of(settings), steps=WARM_UP + TIMED)
    groups = parameter_groups(model, settings.train)
    train(model, groups, batches, recipe, hardware, callbacks=[clock])
    return TIMED * settings.train.batch_size / (clock.times[-1] - clock.times[-1 - TIMED])


def main():
    with tempfile.TemporaryDirectory() as scratch:
        settings, pixels, jpegs = prepare(Path(sys.argv[1]), Path(scratch))
        model, hardware = build_model(settings, 10_000), hardware_of(settings)
        if hardware.compile:
            model.compile_parts()
        hardware = replace(hardware, compile=False, decode_on_device=False)
        held = [{key: tensor.pin_memory() for key, tensor in pixels[0].items()}]
        ways = {
            "one batch in memory": (held * (WARM_UP + TIMED), replace(hardware, workers=0)),
            "decoded on the device": (jpegs, replace(hardware, decode_on_device=True)),
            "decoded by workers": (pixels, hardware),
        }
        print(f"{torch.cuda.get_device_name()}, {hardware.workers} workers", flush=True)
        turns = [[rate(model, settings, *way) for way in ways.values()] for _ in range(TURNS)]
    for number, name in enumerate(ways):
        median = statistics.median(turn[number] for turn in turns)
        ratios = ", ".join(f"{turn[number] / turn[0]:.3f}" for turn in turns)
        print(f"{name}: {median:.0f} pictures a second; ratios {ratios}")
    print(f"peak memory {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
