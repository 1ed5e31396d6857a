"""Pictures to vectors with SigLIP 2, beside transformers in float32 with its own processor.

    python benchmarks/encode.py DATA [COUNT]

It takes COUNT of ww2photos's test pictures, by default all, as they are. It then takes 24 synthetic
camera files of 12 megapixels, made from those photos. Loading is not timed, nor converting.
For plain AVX2 on a newer processor, set ONEDNN_MAX_CPU_ISA=AVX2, ATEN_CPU_CAPABILITY=avx2 and
MKL_ENABLE_INSTRUCTIONS=AVX2.
"""

import csv
import io
import os
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from record import record
from transformers import AutoModel, AutoProcessor

from cutline.adapt.settings import SIGLIP2
from cutline.collection.model import Model
from cutline.encoders.embedder import unit
from cutline.encoders.hub import HubEmbedder

TURN = 64  # pictures for each side in turn, so that a machine's drift falls on both


def photos(data, count):
    with (data / "ww2photos/captions.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "test"][:count]
    with zipfile.ZipFile(data / "ww2photos/images.zip") as archive:
        names = {Path(name).name: name for name in archive.namelist()}
        files = [archive.read(names[Path(row["image"]).name]) for row in rows]
    return files, [row["caption"] for row in rows]


def camera_files(files):
    """A photo, with the fine detail of small ones laid faintly over it."""
    opened = [Image.open(io.BytesIO(file)).convert("RGB") for file in files[:24]]
    tiles = np.hstack([np.asarray(each.resize((250, 200))) for each in opened[:16]])
    detail = Image.fromarray(np.tile(tiles, (15, 1, 1)))
    for each in opened:
        Image.blend(each.resize(detail.size), detail, 0.1).save(out := io.BytesIO(), "JPEG")
        yield out.getvalue()


def compare(task, files, ours, theirs):
    seconds, vectors = np.zeros(2), ([], [])
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.jpg") for number in range(len(files))]
        for path, file in zip(paths, files, strict=True):
            path.write_bytes(file)
        for turn in np.array_split(paths, max(1, len(paths) // TURN)):
            for side, encode in enumerate((ours, theirs)):
                began = time.perf_counter()
                vectors[side].append(encode(list(turn)))
                seconds[side] += time.perf_counter() - began
    (vectors_ours, plain), rates = map(np.concatenate, vectors), len(files) / seconds
    cosines = (vectors_ours * plain).sum(1)
    record(task, "cutline", "rate", rates[0], n=len(files))
    record(task, "baseline", "rate", rates[1], n=len(files))
    record(task, "cutline", "cosine", cosines.mean(), n=len(files))
    record(task, "cutline", "least_cosine", cosines.min(), n=len(files))
    return vectors_ours, plain


def main(data, count=None):
    files, captions = photos(Path(data), count and int(count))
    embedder = HubEmbedder(SIGLIP2)
    model, processor = AutoModel.from_pretrained(SIGLIP2), AutoProcessor.from_pretrained(SIGLIP2)

    @torch.inference_mode()
    def theirs(paths):
        batches = ([Image.open(p) for p in paths[at : at + 8]] for at in range(0, len(paths), 8))
        inputs = (processor(images=batch, return_tensors="pt") for batch in batches)
        outputs = [model.get_image_features(**each).pooler_output for each in inputs]
        return unit(torch.cat(outputs).numpy())

    def ours(paths):
        return Model(embedder).embed(paths).vectors

    embedder.files(files[:16])
    theirs([io.BytesIO(file) for file in files[:8]])
    print(f"{embedder.fast.precision} on {torch.get_num_threads()} threads")
    instructions = torch.backends.cpu.get_cpu_capability().lower()
    both = compare(f"photos_{instructions}", files, ours, theirs)
    compare(f"camera_{instructions}", list(camera_files(files)), ours, theirs)
    texts = embedder.texts(captions)
    for model, pictures in zip(("cutline", "baseline"), both, strict=True):
        scores = texts @ pictures.T
        ranks = (scores >= scores.diagonal()[:, None]).sum(1)
        record(f"photos_{instructions}", model, "mrr", np.mean(1 / ranks), n=len(ranks))


if __name__ == "__main__":
    if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":  # A plain AVX2 processor has no VNNI.
        capabilities = dict(torch.cpu.get_capabilities()) | {"avx_vnni": False}
        torch.cpu.get_capabilities = lambda: capabilities
    main(*sys.argv[1:])
