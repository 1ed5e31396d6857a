"""The logistic probe against the thesis's protocol, with an ImageNet ResNet-18 at 64 px on UCM.

Run it on idle cores: python benchmarks/probe.py DATA
"""

import io
import sys
import tempfile
import time
from pathlib import Path

import timm
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from cutline.backbones.embedder import BackboneEmbedder
from cutline.backbones.folder import ModelFolder
from cutline.backbones.network import IMAGENET_MEAN, IMAGENET_STD
from cutline.backbones.settings import NetworkSettings
from cutline.backbones.start import save_baseline
from cutline.corpus.artifact import LabelledSet
from cutline.corpus.ingest import ingest_labelled
from cutline.corpus.settings import LabelledSettings
from cutline.corpus.shards import read_images
from cutline.evaluation.extract import extract_features
from cutline.evaluation.features import ProbeFeatures
from cutline.evaluation.probe import Splits, probe
from cutline.evaluation.settings import ProbeSettings

EPOCHS = 100
CENTRE = [transforms.Resize(64), transforms.CenterCrop(64)]
AUGMENT = [
    transforms.RandomResizedCrop(64, (0.2, 1.0)),
    transforms.RandomHorizontalFlip(),
    transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
]


class Pictures(Dataset):
    """Decoded beforehand, which favours the baseline."""

    def __init__(self, labelled, table, steps):
        stored = {each.image_id: each.image for each in read_images(labelled.path)}
        ids = table["image_id"].to_pylist()
        self.images = [Image.open(io.BytesIO(stored[name])).convert("RGB") for name in ids]
        self.labels = labelled.class_numbers(table)
        normalise = transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)
        self.transform = transforms.Compose([*steps, transforms.ToTensor(), normalise])

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.transform(self.images[index]), self.labels[index]


def thesis(splits):
    torch.manual_seed(0)
    backbone = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    backbone.eval().requires_grad_(False).to(memory_format=torch.channels_last)
    layer = nn.Linear(512, len(splits.labelled.classes))
    loader = DataLoader(Pictures(splits.labelled, splits.train, AUGMENT), 256, shuffle=True)
    optimizer = torch.optim.SGD(layer.parameters(), 0.3, 0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * len(loader))
    for _ in range(EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(layer(backbone(images)), labels).backward()
            optimizer.step()
            schedule.step()
    scored = Pictures(splits.labelled, splits.scored, CENTRE)
    right = sum((layer(backbone(x)).argmax(1) == y).sum() for x, y in DataLoader(scored, 256))
    return int(right) / len(scored)


def ours(splits, folder):
    model = ModelFolder.read(folder / "model")
    extract_features(BackboneEmbedder(model), splits.labelled.path, 1.0, False, folder / "features")
    scores = probe(
        splits, ProbeFeatures.read(folder / "features"), ProbeSettings(shots=[]), "m", "t"
    )
    return scores.results[0].value


def main():
    ucm = Path(sys.argv[1], "ucm")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        given = LabelledSettings(source=[str(ucm / "labels.csv")], images=[str(ucm / "images.zip")])
        ingest_labelled(given, folder / "ucm")
        network = {"architecture": "resnet18", "weights": "timm/resnet18.a1_in1k", "image_size": 64}
        save_baseline(NetworkSettings(**network), folder / "model")
        splits, seconds = Splits.of(LabelledSet.read(folder / "ucm"), ["val", "test"]), []
        for work in (lambda: ours(splits, folder), lambda: thesis(splits)):
            start = time.perf_counter()
            top1 = work()
            seconds.append(time.perf_counter() - start)
            print(f"top1 {top1:.3f} in {seconds[-1]:.1f} s", flush=True)
        print(f"ratio {seconds[1] / seconds[0]:.0f}")


if __name__ == "__main__":
    main()
