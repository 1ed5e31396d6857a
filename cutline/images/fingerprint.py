"""A perceptual hash: what stays the same when a picture is resized, recompressed or retouched."""

import hashlib

import numpy as np
from PIL import Image

from cutline.images.decode import open_image

# A fingerprint is three parts: the signs of the lowest 8 x 8 frequencies, those of the lowest
# 16 x 16, and a grey thumbnail of 8 x 8.
COARSE, FINE, THUMBNAIL = slice(0, 8), slice(8, 40), slice(40, 104)
SIZE = THUMBNAIL.stop
COARSE_RADIUS = 8  # bits of 64
_FINE_RADIUS = 60  # bits of 256
_THUMBNAIL_RADIUS = 0.22  # root mean square, in standard deviations
_NOISE = 1.5  # what compression adds to a coefficient; the sign of a smaller one means nothing
_COSINES = np.cos(np.pi / 32 * np.outer(np.arange(16), np.arange(32) + 0.5)) / 4  # (16, 32)


def fingerprint(jpeg: bytes) -> bytes:
    """A blank picture has nothing to go by, so it matches only an exact copy."""
    with open_image(jpeg) as image:
        image.draft("L", (96, 96))
        grey = image.convert("L").resize((32, 32), Image.Resampling.BOX)
    pixels = np.asarray(grey, np.float64)
    if pixels.std() < 2:
        return hashlib.shake_256(jpeg).digest(SIZE)
    frequencies = _COSINES @ pixels @ _COSINES.T  # (16, 16)
    signs = (np.packbits(part > _NOISE).tobytes() for part in (frequencies[:8, :8], frequencies))
    return b"".join(signs) + grey.resize((8, 8), Image.Resampling.BILINEAR).tobytes()


def are_alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare two (N, SIZE) arrays of fingerprints row by row.

    The thumbnails keep apart two subjects before one horizon, which rules the frequencies.
    """
    flips = np.bitwise_count(first ^ second)
    shades = _standard(first[:, THUMBNAIL]) - _standard(second[:, THUMBNAIL])
    return (
        (flips[:, COARSE].sum(1) <= COARSE_RADIUS)
        & (flips[:, FINE].sum(1) <= _FINE_RADIUS)
        & (np.square(shades).mean(1) <= _THUMBNAIL_RADIUS**2)
    )


def are_related(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two lists of fingerprints are, on the whole, of the same pictures row by row.

    Crops that hide each picture from `are_alike` still show in the mean over many rows.
    """
    if are_alike(first, second).mean() >= 0.25:
        return True
    own, other = _standard(first[:, THUMBNAIL]), _standard(second[:, THUMBNAIL])
    lead = (own * (other - np.roll(other, 1, 0))).mean(1)  # in correlation, over a wrong row's
    return len(lead) >= 5 and lead.mean() > max(0.15, 3 * lead.std() / len(lead) ** 0.5)


def _standard(rows: np.ndarray) -> np.ndarray:
    values = rows.astype(np.float32)
    return (values - values.mean(1, keepdims=True)) / (values.std(1, keepdims=True) + 1)
