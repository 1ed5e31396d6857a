"""The data sets of both papers, generated in miniature in their official layouts."""

import json
from itertools import product

import timm
import torch
from ruamel.yaml import YAML

from cutline.profiles.init import PROFILES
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


def _json(path, document):
    write(path, json.dumps(document))


def _caption(number):
    return f"a {['red', 'grey', 'white'][number % 3]} ship with {number} masts"


def coco_with_questions(root):
    """COCO 2014, and VQA v2 on it."""
    for name, ids in (("train2014", range(12)), ("val2014", range(12, 18)), ("test2015", [18, 19])):
        files = {number: f"COCO_{name}_{number:012d}.jpg" for number in ids}
        for number, file in files.items():
            write(root / "coco" / name / file, photo(number))
        asked = [{"question_id": 1000 * i, "image_id": i, "question": "How many?"} for i in ids]
        _json(root / f"vqa/v2_OpenEnded_mscoco_{name}_questions.json", {"questions": asked})
        if name != "test2015":
            notes = [
                each
                | {"answer_type": "number", "answers": [{"answer": str(n % 3)} for n in range(10)]}
                for each in asked
            ]
            _json(root / f"vqa/v2_mscoco_{name}_annotations.json", {"annotations": notes})
            captions = {
                "images": [{"id": number, "file_name": file} for number, file in files.items()],
                "annotations": [
                    {"image_id": number, "caption": _caption(number)} for number in ids
                ],
            }
            _json(root / f"coco/annotations/captions_{name}.json", captions)


def genome(root):
    for number in range(8):  # the first is one of COCO's val pictures
        write(root / f"VG_100K{'_2' * (number % 2)}/{number}.jpg", photo(100 * number + 12))
    regions = [{"id": number, "regions": [{"phrase": "a mast"}]} for number in range(8)]
    _json(root / "region_descriptions.json", regions)
    answers = ["Two."] * 6 + ["A ship."] * 2
    asked = [{"id": n, "qas": [{"question": "What?", "answer": a}]} for n, a in enumerate(answers)]
    _json(root / "question_answers.json", asked)


def downloaded(root, seed):
    """As img2dataset leaves it."""
    for number in range(8):
        write(root / f"00000/{number:09d}.jpg", photo(seed + number))
        write(root / f"00000/{number:09d}.txt", _caption(number))


def flickr30k(root):
    images = []
    for number in range(6):
        write(root / f"flickr30k-images/{number}0.jpg", photo(3000 + number))
        sentences = [{"raw": _caption(number + other)} for other in range(2)]
        images.append(
            {
                "filename": f"{number}0.jpg",
                "split": "test" if number else "train",
                "sentences": sentences,
            }
        )
    _json(root / "dataset_flickr30k.json", {"images": images})


def vcr_with_events(root):
    """VCR, and VisualCOMET on its pictures."""
    for split, clips in (("train", range(5)), ("val", range(5, 8)), ("test", [8])):
        questions, events = [], []
        for number, (clip, frame) in enumerate(product(clips, (1, 9, 10))):
            stem = f"lsmdc_Film/Film_00.0{clip}.1-00.0{clip}.9@{frame}"
            write(root / f"vcr/vcr1images/{stem}.jpg", photo(4000 + 20 * clip + frame))
            boxes = [[0, 0, 80, 120, 0.9], [80, 0, 160, 60, 0.8]]
            _json(
                root / f"vcr/vcr1images/{stem}.json", {"boxes": boxes, "width": 160, "height": 120}
            )
            files = {"img_fn": f"{stem}.jpg", "metadata_fn": f"{stem}.json"}
            options = [[[0], word] for word in ("waits", "runs", "sits", "falls")]
            labels = (
                {"answer_label": number % 4, "rationale_label": clip % 4} if split != "test" else {}
            )
            questions.append(
                files
                | {
                    "annot_id": f"{split}-{number}",
                    "objects": ["person", "boat"],
                    "question": ["Why", [0, 1], "?"],
                }
                | {"answer_choices": options, "rationale_choices": options}
                | labels
            )
            texts = {
                "event": f"1 sees {_caption(number + 70 * clip)}",
                "before": [f"row {clip}0{frame} miles"],
                "after": ["land", f"rest {frame} hours"],
            }
            events.append(files | {"split": split} | texts)
        write(root / f"vcr/{split}.jsonl", "\n".join(map(json.dumps, questions)))
        _json(root / f"comet/{split}_annots.json", events)


def paper_data(root):
    coco_with_questions(root)
    genome(root / "vg")
    downloaded(root / "conceptual_captions", 1000)
    downloaded(root / "sbu", 2000)
    flickr30k(root / "flickr")
    vcr_with_events(root)
    write(root / "books/a.txt", "the ferry was late .\n\nnobody minded .\n" * 4)
