"""Crops, flips and colour jitter (Kern, section 2.5.1). Randomness arrives as a generator."""

import math
import re
from dataclasses import dataclass

import numpy as np
from PIL import Image

from cutline.pictures.decode import decode_reduced, open_image
from cutline.pictures.jitter import NEUTRAL, jittered
from cutline.pictures.settings import AugmentSettings

_SIDE = re.compile(r"\b(?:(left)|right)\b", re.IGNORECASE)
_ROTATIONS = (Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_180, Image.Transpose.ROTATE_270)


def swap_sides(caption: str) -> str:
    """Swap the words "left" and "right", leaving "bright" and "leftover" alone."""
    return _SIDE.sub(lambda match: "right" if match[1] else "left", caption)


def center_crop(image: Image.Image, size: int, share: float = 1.0) -> np.ndarray:
    """Crop the central square, `share` of the short side wide, to (size, size, 3) bytes."""
    side = min(image.size) * share
    x, y = (image.width - side) / 2, (image.height - side) / 2
    box = (x, y, x + side, y + side)
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, box))


@dataclass(frozen=True)
class AugmentedView:
    """The parameters of one random augmentation, sampled before the picture is decoded."""

    size: int
    box: tuple[float, ...]  # x1, y1, x2, y2 as fractions
    mirrored: bool = False
    turns: int = 0  # quarters, anticlockwise
    jitter: tuple[tuple[int, float], ...] = ()  # the number of each change, and its strength

    def numbers(self) -> list[float]:
        """Flatten the parameters, so that a GPU can apply them."""
        steps = [*self.jitter, *[(-1, 0.0)] * (len(NEUTRAL) - len(self.jitter))]
        return [self.size, *self.box, self.mirrored, self.turns, *(n for s in steps for n in s)]


def draw_view(
    width: int, height: int, size: int, settings: AugmentSettings, rng: np.random.Generator
) -> AugmentedView:
    """Sample a crop, a flip, a rotation and colour jitter."""
    box = np.divide(crop_box(width, height, settings, rng), [width, height] * 2)
    mirrored, jitter = bool(rng.random() < settings.flip), []
    if rng.random() < settings.jitter:
        strengths = settings.brightness, settings.contrast, settings.saturation, settings.hue
        for number in rng.permutation(len(NEUTRAL)).tolist():
            if strength := strengths[number]:
                jitter.append((number, NEUTRAL[number] + rng.uniform(-strength, strength)))
    turns = int(rng.integers(4)) if settings.turn else 0
    return AugmentedView(size, tuple(box.tolist()), mirrored, turns, tuple(jitter))


def apply_view(image: Image.Image, view: AugmentedView) -> np.ndarray:
    """Apply an augmentation, and return (size, size, 3) bytes."""
    x1, y1, x2, y2 = (share * side for share, side in zip(view.box, image.size * 2, strict=True))
    image = image.resize((view.size, view.size), Image.Resampling.BILINEAR, (x1, y1, x2, y2))
    if view.mirrored:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if view.turns:  # a turned NumPy view would be slow to copy into the batch
        image = image.transpose(_ROTATIONS[view.turns - 1])
    return jittered(np.asarray(image), view.jitter)


def augment(
    data: bytes, size: int, settings: AugmentSettings, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """Return a random view of a stored picture, and whether it is mirrored.

    A JPEG is decoded no larger than the view needs.
    """
    with open_image(data) as stored:
        view = draw_view(*stored.size, size, settings, rng)
        x1, y1, x2, y2 = view.box
        image = decode_reduced(stored, (size / (x2 - x1), size / (y2 - y1)))
    return apply_view(image, view), view.mirrored


def crop_box(
    width: int, height: int, settings: AugmentSettings, rng: np.random.Generator
) -> tuple[float, float, float, float]:
    """Sample a box of random area and aspect. After ten misfits, take the largest central box."""
    (least, most), (narrow, wide) = settings.crop_area, settings.crop_aspect
    for _ in range(10):
        area = width * height * rng.uniform(least, most)
        aspect = math.exp(rng.uniform(math.log(narrow), math.log(wide)))
        w, h = math.sqrt(area * aspect), math.sqrt(area / aspect)
        if w <= width and h <= height:
            x, y = rng.uniform(0, width - w), rng.uniform(0, height - h)
            return x, y, min(x + w, width), min(y + h, height)
    w, h = min(width, height * wide), min(height, width / narrow)
    return (width - w) / 2, (height - h) / 2, (width + w) / 2, (height + h) / 2
