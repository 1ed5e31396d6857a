"""Crops, flips and colour jitter (Kern, section 2.5.1). Randomness arrives as a generator."""

import math
import re

import numpy as np
from PIL import Image
from torchvision.transforms import functional

from cutline.config.backbone import AugmentSettings

_SIDE = re.compile(r"\b(?:(left)|right)\b", re.IGNORECASE)


def swap_sides(caption: str) -> str:
    """Swap the words "left" and "right", leaving "bright" and "leftover" alone."""
    return _SIDE.sub(lambda match: "right" if match[1] else "left", caption)


def center_crop(image: Image.Image, size: int, share: float = 1.0) -> np.ndarray:
    """The middle square, `share` of the short side across, as (size, size, 3) bytes."""
    side = min(image.size) * share
    x, y = (image.width - side) / 2, (image.height - side) / 2
    box = (x, y, x + side, y + side)
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, box))


def augment(
    image: Image.Image, size: int, settings: AugmentSettings, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """A random view as (size, size, 3) bytes, and whether it is mirrored."""
    box = crop_box(image.width, image.height, settings, rng)
    image = image.resize((size, size), Image.Resampling.BILINEAR, box)
    flipped = bool(rng.random() < settings.flip)
    if flipped:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if rng.random() < settings.jitter:
        changes = (
            (functional.adjust_brightness, 1.0, settings.brightness),
            (functional.adjust_contrast, 1.0, settings.contrast),
            (functional.adjust_saturation, 1.0, settings.saturation),
            (functional.adjust_hue, 0.0, settings.hue),
        )
        for index in rng.permutation(len(changes)):
            adjust, neutral, strength = changes[index]
            if strength:
                image = adjust(image, neutral + rng.uniform(-strength, strength))
    return np.asarray(image), flipped


def crop_box(
    width: int, height: int, settings: AugmentSettings, rng: np.random.Generator
) -> tuple[float, float, float, float]:
    """A box of random area and aspect or, if ten draws do not fit, the largest central one."""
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
