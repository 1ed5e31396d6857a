"""Augmented 224 px batches from a corpus, against torchvision on the original files.

Run it on idle cores: python benchmarks/loader.py
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

from ingest import photos
from record import record
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import cutline
from cutline.backbones.batches import CaptionBatches
from cutline.backbones.settings import BackboneSettings, TrainSettings
from cutline.backbones.tokenizer import Tokenizer
from cutline.corpus.artifact import Corpus
from cutline.corpus.captions import CaptionsByImage
from cutline.corpus.shards import ImageFile

PICTURES, BATCH = 1024, 32
PLAIN = transforms.Compose(  # the thesis's, and left as bytes, as ours are
    [
        transforms.RandomResizedCrop(224, (0.2, 1.0)),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
        transforms.PILToTensor(),
    ]
)


def rate(loader):
    start = time.perf_counter()
    return sum(BATCH for _ in loader) / (time.perf_counter() - start)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, workers = Path(name), os.cpu_count()
        (folder / "photos/all").mkdir(parents=True)
        for number, data in enumerate(photos(PICTURES)):
            (folder / f"photos/all/{number}.jpg").write_bytes(data)
            (folder / f"photos/all/{number}.txt").write_text(f"picture {number}")
        cutline.ingest(folder / "photos", folder / "corpus", val_share=0, test_share=0)
        table = Corpus.read(folder / "corpus").captions
        captions = CaptionsByImage(table)
        batches = CaptionBatches(
            ImageFile(folder / "corpus", captions.ids.to_pylist(), folder / "scratch"),
            captions,
            Tokenizer.train(table["text"].to_pylist(), 100),
            BackboneSettings(train=TrainSettings(batch_size=BATCH)),
        )
        files = datasets.ImageFolder(folder / "photos", PLAIN)
        # A first batch imports modules. The train loop also takes one before it starts its workers.
        batches[0], files[0]
        steps, turns = range(PICTURES // BATCH), []
        for _ in range(3):
            ours = rate(DataLoader(batches, None, sampler=steps, num_workers=workers))
            turns.append((ours, rate(DataLoader(files, BATCH, shuffle=True, num_workers=workers))))
        for model, rates in zip(("cutline", "baseline"), zip(*turns, strict=True), strict=True):
            record("photos", model, "rate", statistics.median(rates), n=PICTURES)


if __name__ == "__main__":
    main()
