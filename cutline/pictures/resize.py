"""A whole picture at the scale that a network expects."""

import numpy as np
from PIL import Image


def fit_sides(image: Image.Image, short_side: int, long_side: int) -> np.ndarray:
    """Resize, keeping the aspect, until one side meets its bound. Return (h, w, 3) bytes."""
    scale = min(short_side / min(image.size), long_side / max(image.size))
    width, height = (max(1, round(side * scale)) for side in image.size)
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR))
