"""The thesis's data sets, generated in miniature in their official layouts."""

import json

import timm
import torch
from ruamel.yaml import YAML

from cutline.workspace.init import PROFILES
from tests.helpers import photo, picture, write

WNIDS = list(YAML(typ="safe").load(PROFILES["thesis"])["labelled"]["military"]["classes"])


def coco(root):
    for name, ids in (("train2017", range(20)), ("val2017", range(20, 25))):
        for number in ids:
            write(root / name / f"{number:012d}.jpg", picture(number))
        document = {
            "images": [{"id": i, "file_name": f"{i:012d}.jpg"} for i in ids],
            "annotations": [{"image_id": i, "caption": f"A {n} {i}."} for i in ids for n in "ab"],
        }
        write(root / f"annotations/captions_{name}.json", json.dumps(document))


def imagenet(root):
    """As Kaggle packs it, with one class that the thesis does not use."""
    images, solution = root / "ILSVRC/Data/CLS-LOC", ["ImageId,PredictionString"]
    for number, wnid in enumerate([*WNIDS, "n01440764"], 1):
        for index in range(2):
            write(images / f"train/{wnid}/{wnid}_{index}.JPEG", photo(100 * index + number))
        write(images / f"val/ILSVRC2012_val_{number:08d}.JPEG", photo(500 + number))
        solution.append(f"ILSVRC2012_val_{number:08d},{wnid} 1 1 9 9")
    write(root / "LOC_val_solution.csv", "\n".join(solution))


def janes(root):
    for number in range(30):
        write(root / f"{number}.jpg", picture(50 + number))
        write(root / f"{number}.txt", f"Frigate number {number} turns left.")


def checkpoints(root):
    root.mkdir(parents=True)
    state = timm.create_model("test_resnet").state_dict()
    virtex = {"model": {f"visual.cnn.{key}": tensor for key, tensor in state.items()}}
    torch.save(virtex, root / "bicaptioning_R_50_L1_H1024.pth")
    torch.save({"state_dict": state}, root / "SimCLR_r50.pth")
