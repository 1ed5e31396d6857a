"""The ablations behind the contrastive recipe, scored on pictures cut from train.

    python benchmarks/recipe.py DATA WORKSPACE [TARGET...]

DATA holds ucm/ and flickr8k/, as for the small profile. No test picture is scored.
"""

import csv
import json
import subprocess
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

from ruamel.yaml import YAML

import cutline
from cutline.profiles.init import PROFILES

SHORT = {"steps": 250, "validations": 0}
CAPTIONING = {"vocab_size": 1000, "head": {"width": 128, "dropout": 0.0, "init_std": 0.09}}
RESNET = {
    "captioning": {"objective": "bicaption", **CAPTIONING},
    "combined": {"objectives": {"contrastive": 1.0, "bicaption": 0.25}, **CAPTIONING},
    "hard": {"contrastive": {"softness": 0.0}},
    "layer_decay": {"train": {"frozen_layers": 0, "layer_decay": 0.6}},
    "upright": {"augment": {"turn": False}},
}
LINEAR = {"linear": {"adapter": {"ridge": True}}}
ON_UCM = LINEAR | {
    "heavy_dropout": {"adapter": {"dropout": 0.5}},
    "hard": {"contrastive": {"softness": 0.0}},
    "pooled": {"adapter": {"blocks": []}},
}
ADAPTER = {
    "corpus": "photos",
    "architecture": "vit_small_patch14_dinov2",
    "weights": "facebook/dinov2-small",
    "image_size": 168,
    "objective": "contrastive",
    "adapter": {"views": 2},
    "augment": {"crop_area": [0.6, 1.0], "jitter": 0.0},
    "train": {
        "steps": "auto",
        "batch_size": "auto",
        "optimizer": "adamw",
        "head_lr": 0.001,
        "weight_decay": 0.05,
        "warmup_share": 0.05,
        "lookahead_steps": 0,
    },
}
ON_PHOTOS = LINEAR | {
    "light_dropout": {"adapter": {"dropout": 0.1}},
    "warm": {"contrastive": {"temperature": 0.2}},
    "hard": {"contrastive": {"softness": 0.0}},
    "blocks": {"adapter": {"blocks": [3, 6, 9, 12]}},
}


def write_csv(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)


def ucm_rows(data):
    """(file, label, split, captions) of each picture."""
    pictures = json.loads((data / "ucm/dataset.json").read_bytes())["images"]
    captions = {each["filename"]: [s["raw"] for s in each["sentences"]] for each in pictures}
    with (data / "ucm/labels.csv").open(encoding="utf-8") as stream:
        return [(*row, captions[row[0]]) for row in list(csv.reader(stream))[1:]]


def cut_ucm(data, folder):
    """The last fifth of each class's train pictures, as UCM's own val and test are its last."""
    classes = defaultdict(list)
    for name, label, split, captions in ucm_rows(data):
        if split == "train":
            classes[label].append((name, captions))
    labels, pairs = [("image", "label", "split")], [("image", "caption", "split")]
    for label, members in classes.items():
        for place, (name, captions) in enumerate(members):
            split = "train" if place < 0.8 * len(members) else "val"
            labels.append((name, label, split))
            pairs += [(name, caption, split) for caption in captions]
    write_csv(folder / "labels.csv", labels)
    write_csv(folder / "captions.csv", pairs)


def flickr_photos(data, folder):
    """Flickr8k's 3,000 train photos with their first captions, as a user might bring them."""
    names = set((data / "flickr8k/Flickr_8k.trainImages.txt").read_text().split())
    lines = (data / "flickr8k/Flickr8k.token.txt").read_text(encoding="utf-8").splitlines()
    first = {key[:-2]: text for key, text in (x.split("\t") for x in lines) if key.endswith("#0")}
    write_csv(
        folder / "captions.csv", [("image", "caption"), *((n, first[n]) for n in sorted(names))]
    )
    with zipfile.ZipFile(data / "flickr8k/images.zip") as archive:
        for member in archive.namelist():
            if (name := Path(member).name) in names:
                (folder / name).write_bytes(archive.read(member))


def profile(name):
    return YAML(typ="safe").load(PROFILES[name])


def run(workspace, data, params, prepare, targets=()):
    """`prepare` fills the workspace's folder own/, once."""
    if not workspace.exists():
        cutline.init(workspace, data=data)
        prepare(workspace / "own")
    YAML().dump(json.loads(json.dumps(params)), workspace / "params.yaml")
    subprocess.run([sys.executable, "-m", "pipeline", *targets], cwd=workspace, check=True)
    for result in [] if targets else cutline.results(workspace):
        if result.metric in ("top1", "top1_5shot", "zero_shot") or "mrr" in result.metric:
            print(
                result.task,
                result.model,
                result.metric,
                *(f"{x:.3f}" for x in (result.value, result.low, result.high)),
            )


def main():
    data, workspace, small = Path(sys.argv[1]), Path(sys.argv[2]), profile("small")["backbones"]
    entries = {name: small[name] for name in ("imagenet", "ucm_best", "dinov2", "ucm_dinov2")}
    entries["ucm_best"]["train"] |= SHORT
    entries |= {f"best_{k}": {"extends": "ucm_best", **v} for k, v in RESNET.items()}
    entries["ucm_dinov2"]["adapter"]["views"] = 4
    entries |= {f"dinov2_{k}": {"extends": "ucm_dinov2", **v} for k, v in ON_UCM.items()}
    photos = {"model": ADAPTER}
    photos |= {name: {"extends": "model", **changes} for name, changes in ON_PHOTOS.items()}
    photos["resnet"] = {"extends": "ucm_best", "corpus": "photos", "augment": {"turn": False}}
    ucm = {"images": "input/ucm/images.zip"}
    params = {
        "corpora": {
            "ucm": {"source": "own/captions.csv", **ucm},
            "photos": {"source": "own/photos", "val_share": 0.2, "test_share": 0.1},
        },
        "labelled": {"ucm": {"source": "own/labels.csv", "center_crop": 1.0, **ucm}},
        "backbones": entries | photos,
        "tasks": {
            "probe": {"labelled": "ucm", "score_on": ["val"], "models": list(entries)},
            "match": {
                "kind": "match",
                "corpus": "photos",
                "score_on": "val",
                "models": list(photos),
            },
        },
        "report": {"umap_points": 0, "examples": 0},
    }

    def prepare(folder):
        cut_ucm(data, folder)
        flickr_photos(data, folder / "photos")

    run(workspace, data, params, prepare, sys.argv[3:])


if __name__ == "__main__":
    main()
