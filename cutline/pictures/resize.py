"""A whole picture at the scale that a network expects."""

import numpy as np
from PIL import Image


def fit_sides(image: Image.Image, short_side: int, long_side: int) -> np.ndarray:
    """(h, w, 3) bytes, enlarged or shrunk until a side meets its bound, with the aspect kept."""
    scale = min(short_side / min(image.size), long_side / max(image.size))
    width, height = (max(1, round(side * scale)) for side in image.size)
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR))
