"""Tiny dual encoders with random weights, and synthetic landscapes that they can be adapted to."""

import csv

import numpy as np
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.helpers import encode, write

HUES = {
    "crimson": (200, 30, 30),
    "green": (30, 170, 50),
    "blue": (30, 50, 200),
    "yellow": (230, 220, 40),
    "white": (240, 240, 240),
    "black": (15, 15, 15),
    "purple": (130, 30, 160),
    "orange": (240, 140, 20),
}
WORDS = ["<pad>", "<unk>", "<s>", "</s>", *HUES]
WORDS += "a the of sky ground over lies in this old photo picture there is and , .".split()
WINDOW = 12


def tiny_base(folder, family="siglip", width=32):
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>" if family == "clip" else "$A </s>",
        special_tokens=[("<s>", 2), ("</s>", 3)],
    )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token="<pad>",
        unk_token="<unk>",
        eos_token="</s>",
        padding_side="right",
    ).save_pretrained(folder)
    size = {"hidden_size": width, "intermediate_size": 48, "num_hidden_layers": 3}
    size["num_attention_heads"] = 2
    text = size | {"vocab_size": len(WORDS), "max_position_embeddings": WINDOW}
    text |= {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    vision, square = size | {"patch_size": 8}, {"height": 32, "width": 32}
    vision |= {"num_patches": 16} if family == "siglip2" else {"image_size": 32}
    name = {"siglip": "Siglip", "siglip2": "Siglip2", "clip": "CLIP"}[family]
    options = {
        "siglip": {"size": square},
        "siglip2": {"patch_size": 8, "max_num_patches": 16},
        "clip": {"size": {"shortest_edge": 32}, "crop_size": square},
    }
    getattr(transformers, f"{name}ImageProcessor")(**options[family]).save_pretrained(folder)
    extra = {"projection_dim": 24} if family == "clip" else {}
    config = getattr(transformers, f"{name}Config")(text_config=text, vision_config=vision, **extra)
    torch.manual_seed(0)
    getattr(transformers, f"{name}Model")(config).save_pretrained(folder)
    return folder


def landscape(sky, ground, seed, size=(48, 36)):
    cells = np.repeat(np.array([HUES[sky], HUES[ground]], float), 3, 0)[:, None]
    noisy = (cells + np.random.default_rng(seed).normal(0, 22, (6, 6, 3))).clip(0, 255)
    return encode(Image.fromarray(noisy.astype(np.uint8)).resize(size), "JPEG")


def write_landscapes(folder, train=240, val=60, test=60, shuffled=False):
    """Each caption names the sky in its first window, and the ground only in its second."""
    rng, table = np.random.default_rng(0), []
    for number, split in enumerate(["test"] * test + ["val"] * val + ["train"] * train):
        sky, ground = rng.choice(list(HUES), 2, replace=False)
        write(folder / f"{number}.jpg", landscape(sky, ground, number))
        if shuffled and split == "train":
            sky, ground = rng.choice(list(HUES), 2, replace=False)
        caption = f"In this old photo, the sky is {sky}, and there is the ground: {ground}."
        table.append((f"{number}.jpg", caption, split))
    with (folder / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "caption", "split"), *table])
    return folder
