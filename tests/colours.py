"""Pictures of one colour each, which a tiny model learns to name in seconds."""

import shutil

import numpy as np
from PIL import Image

import cutline
from tests.helpers import REPOSITORY, edit_params, encode, write

COLOURS = {"red": (200, 30, 30), "green": (30, 170, 50), "blue": (30, 50, 200)}
TINY_NETWORK = {"architecture": "test_resnet", "weights": None, "image_size": 32}


def coloured(name, seed, size=(56, 48)):
    cells = np.random.default_rng(seed).normal(COLOURS[name], 25, (5, 5, 3)).clip(0, 255)
    return encode(Image.fromarray(cells.astype(np.uint8)).resize(size), "JPEG")


def write_colours(folder, each, seed=0):
    """A folder for each colour, with a caption beside each picture."""
    for offset, name in enumerate(COLOURS):
        for number in range(each):
            write(folder / f"{name}/{number}.jpg", coloured(name, [seed, offset, number]))
            write(folder / f"{name}/{number}.txt", f"a {name} {('wall', 'sheet')[number % 2]}")
    return folder


def custom_workspace(folder, each=40):
    """A frozen backbone with an adapter, as the first release's profile custom has it, but tiny."""
    cutline.init(folder / "w", profile="custom", data=write_colours(folder / "photos", each))
    shutil.copy(REPOSITORY / "tests/first_custom.yaml", folder / "w/params.yaml")
    model = TINY_NETWORK | {"adapter": {"views": 2, "hidden": 32}, "train": {"head_lr": 0.01}}
    edit_params(folder / "w", {"backbones": {"model": model}})
    return folder / "w"
