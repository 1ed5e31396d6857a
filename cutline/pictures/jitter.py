"""torchvision's four changes of colour, in place on (3, H, W) planes of floats from 0 to 255.

Pillow would convert and copy the picture for each, which takes longer than decoding it.
"""

from collections.abc import Sequence

import numpy as np

_GREY = np.array([0.299, 0.587, 0.114], np.float32)


def _brightness(planes: np.ndarray, factor: float) -> None:
    planes *= factor


def _contrast(planes: np.ndarray, factor: float) -> None:
    grey = _GREY @ planes.mean((1, 2))
    planes *= factor
    planes += (1 - factor) * grey


def _saturation(planes: np.ndarray, factor: float) -> None:
    grey = np.einsum("c,chw->hw", (1 - factor) * _GREY, planes)
    planes *= factor
    planes += grey


def _hue(planes: np.ndarray, turn: float) -> None:
    """Rotate the hue by up to half a turn.

    To stay in integers, a full turn is measured as six times a pixel's spread (its largest channel
    minus its smallest).
    """
    red, green, blue = (np.rint(plane).astype(np.int16) for plane in planes)
    most = np.maximum(np.maximum(red, green), blue)
    spread = most - np.minimum(np.minimum(red, green), blue)
    hue = red - green + 4 * spread
    hue += (green == most) * (blue - red + 2 * spread - hue)  # np.where is slower
    hue += (red == most) * (green - blue - hue)
    hue += np.rint(spread * np.float32(6 * turn)).astype(np.int16)
    most, twice, wheel = most + spread, 2 * spread, 6 * spread
    for plane in planes:
        away = np.abs(hue)
        away = np.minimum(away, np.abs(away - wheel))
        plane[:] = most - np.minimum(np.maximum(away, spread), twice)
        hue -= twice  # the next band lies a third of the wheel on


_CHANGES = (_brightness, _contrast, _saturation, _hue)
NEUTRAL = (1.0, 1.0, 1.0, 0.0)  # the strength of each that changes nothing


def jittered(pixels: np.ndarray, steps: Sequence[tuple[int, float]]) -> np.ndarray:
    """Apply colour jitter to (H, W, 3) bytes. Each step is a change's index and its strength."""
    if not steps:
        return pixels
    planes = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
    for number, strength in steps:
        _CHANGES[number](planes, strength)
        if not 0 <= strength <= 1:
            planes.clip(0, 255, out=planes)
    return np.stack(list(np.rint(planes, out=planes).astype(np.uint8)), 2)
