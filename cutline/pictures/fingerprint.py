"""Tell whether a picture is a reprint of another: resized, recompressed, cropped or mirrored.

A fingerprint is a grey thumbnail of 32 x 32 and its chroma at 8 x 8. A view is a window on it, as
a crop would leave it, perhaps mirrored. B is a reprint of A if all of B looks like a view of A.
"""

import hashlib
from itertools import product

import numpy as np
from PIL import Image

from cutline.pictures.decode import open_image

SIDE = 32
SIZE = SIDE * SIDE + 2 * 8 * 8
HASH_RADIUS = 5  # bits of 64
_MIN_CORRELATION = 0.85
_CERTAIN_CORRELATION = 0.995  # a correlation above which colour is not compared
# Lengths of chroma spectra: what compression can add, and the share that retouching can change.
_COLOUR_NOISE, _COLOUR_CHANGE = 11.0, 0.18
_NOISE = 1.0  # what compression adds to a coefficient; the sign of a smaller one means nothing

# The shares cut from the two ends of an axis. Any crop of up to a tenth a side is near one.
_CUTS = [(0.0, 0.0), *product((0.005, 0.035, 0.065, 0.095), repeat=2)]
VIEWS = 2 * len(_CUTS) ** 2  # view 0 is the whole picture


def _cosines(start: float, end: float) -> np.ndarray:
    """Return a crop's lowest DCT basis functions, (16, SIDE).

    They are tapered towards the crop's edges, which is where two similar crops differ.
    """
    place = ((np.arange(8 * SIDE) + 0.5) / (8 * SIDE) - start) / (1 - start - end)
    fade = np.sin(np.pi * place.clip(0, 1))
    waves = np.cos(np.pi * np.outer(np.arange(16), place)) * fade
    waves[1:] -= waves[1:].sum(1, keepdims=True) / fade.sum() * fade  # blind to brightness
    return waves.reshape(16, SIDE, 8).sum(2) / (32 * (1 - start - end))


_DOWN = np.array([_cosines(*cut) for cut in _CUTS], np.float32)  # (cuts, 16, SIDE)
_ACROSS = np.concatenate([_DOWN, _DOWN[:, :, ::-1]])  # the second half mirrors
# Down-weight the lowest frequencies, which any two photographs with the same horizon share.
_WHITENING = np.hypot(*np.ogrid[:16, :16]).astype(np.float32)
# Neighbouring frequencies are correlated. Spreading them over a hash's thirds evens out its index.
_BIT_ORDER = np.argsort(np.add(*np.ogrid[:8, :8]).ravel() % 3, kind="stable")


def fingerprint(jpeg: bytes) -> bytes:
    """Compute a picture's fingerprint.

    A blank picture has no features, so it gets pseudo-random bytes that only an exact copy shares.
    """
    with open_image(jpeg) as image:
        image.draft("YCbCr", (4 * SIDE, 4 * SIDE))
        small = image.convert("YCbCr").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    grey, *chroma = small.split()
    if np.std(np.asarray(grey)) < 2:
        return hashlib.shake_256(jpeg).digest(SIZE)
    return grey.tobytes() + b"".join(plane.reduce(SIDE // 8).tobytes() for plane in chroma)


def hashes(prints: np.ndarray, *, every_view: bool) -> np.ndarray:
    """Compute perceptual hashes, (N, VIEWS) or (N, 1) uint64: the signs of the lowest 8 x 8 DCT."""
    down, across = (axis[: None if every_view else 1, :8] for axis in (_DOWN, _ACROSS))
    spectra = down.reshape(-1, SIDE) @ _pixels(prints) @ across.reshape(-1, SIDE).T
    signs = (spectra > _NOISE).reshape(len(prints), len(down), 8, len(across), 8)
    bits = signs.transpose(0, 1, 3, 2, 4).reshape(-1, 64).take(_BIT_ORDER, axis=1)
    return (
        np.packbits(bits, bitorder="little")
        .view("<u8")
        .reshape(len(prints), len(down) * len(across))
    )


def are_alike(first: np.ndarray, views: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Test, row by row, whether a view of `first` looks like the whole of `second`.

    Colour separates objects of the same outline on plain backgrounds. It is compared only if
    neither picture is monochrome.
    """
    down, across = np.divmod(views, len(_ACROSS))
    view = _DOWN[down] @ _pixels(first) @ _ACROSS[across].mT  # (N, 16, 16)
    other = _DOWN[0] @ _pixels(second) @ _ACROSS[0].T
    sharp = [each * _WHITENING for each in (view, other)]
    lengths = (_length(sharp[0]) * _length(sharp[1])).clip(1e-6)
    correlation = (sharp[0] * sharp[1]).sum((1, 2)) / lengths
    alike = correlation >= _MIN_CORRELATION
    ours = _DOWN[down[alike], None] @ _chroma(first[alike]) @ _ACROSS[across[alike], None].mT
    theirs = _DOWN[0] @ _chroma(second[alike]) @ _ACROSS[0].T
    ours, theirs = _coarse(ours), _coarse(theirs)  # (N, 2, 15)
    allowed = _COLOUR_NOISE + _COLOUR_CHANGE * np.maximum(_length(ours), _length(theirs))
    alike[alike] = (
        (_length(ours - theirs) <= allowed)
        | (correlation[alike] >= _CERTAIN_CORRELATION)
        | _is_monochrome(ours, view[alike])
        | _is_monochrome(theirs, other[alike])
    )
    return alike


def sketch(fingerprint: bytes) -> bytes:
    """Halve a fingerprint's resolution, which makes it short enough for a line of text."""
    values = np.frombuffer(fingerprint, np.uint8)
    planes = values[: SIDE * SIDE].reshape(-1, 2, SIDE // 2, 2), values[-128:].reshape(-1, 2, 4, 2)
    return b"".join(plane.mean((1, 3)).round().astype(np.uint8).tobytes() for plane in planes)


def are_one_picture(first: bytes, second: bytes) -> bool:
    """Whether two sketches are of one picture, which may have been retouched, cropped or turned."""
    views = np.arange(VIEWS)
    upright = np.repeat(_enlarged(first, 0), VIEWS, 0)
    for quarters in range(4):
        turned = np.repeat(_enlarged(second, quarters), VIEWS, 0)
        if are_alike(upright, views, turned).any() or are_alike(turned, views, upright).any():
            return True
    return False


def _enlarged(sketched: bytes, quarters: int) -> np.ndarray:
    """Upscale a sketch to a (1, SIZE) fingerprint, rotated by `quarters` quarter turns."""
    values = np.frombuffer(sketched, np.uint8)
    planes = [values[:-32].reshape(SIDE // 2, -1), *values[-32:].reshape(2, 4, 4)]
    images = (Image.fromarray(np.rot90(plane, quarters)) for plane in planes)
    large = (each.resize((2 * each.width,) * 2, Image.Resampling.BICUBIC) for each in images)
    return np.concatenate([np.asarray(each).ravel() for each in large])[None]


def are_related(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two lists of fingerprints are, on the whole, of the same pictures row by row.

    Crops too deep to show in any one pair still show in the mean over many rows.
    """
    first, second = (rows[:: len(rows) // 10_000 + 1] for rows in (first, second))
    if are_alike(first, np.zeros(len(first), int), second).mean() >= 0.25:
        return True
    standardized, other = _standardized(first), _standardized(second)
    lead = (standardized * (other - np.roll(other, 1, 0))).mean(
        1
    )  # in correlation, over a wrong row's
    return len(lead) >= 5 and lead.mean() > max(0.15, 3 * lead.std() / len(lead) ** 0.5)


def _pixels(prints: np.ndarray) -> np.ndarray:
    return prints[:, : SIDE * SIDE].reshape(-1, SIDE, SIDE).astype(np.float32)


def _chroma(prints: np.ndarray) -> np.ndarray:
    """Return the chroma planes, upscaled to (N, 2, SIDE, SIDE)."""
    planes = prints[:, SIDE * SIDE :].reshape(-1, 2, 8, 8).astype(np.float32)
    return planes.repeat(SIDE // 8, 2).repeat(SIDE // 8, 3)


def _coarse(spectra: np.ndarray) -> np.ndarray:
    """Flatten the lowest 4 x 4 frequencies, without the mean, which a colour cast changes."""
    return spectra[..., :4, :4].reshape(*spectra.shape[:-2], 16)[..., 1:]


def _is_monochrome(chroma: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Whether each picture is grey or toned like sepia, so that colour follows brightness."""
    shades = _coarse(grey)[:, None]  # (N, 1, 15)
    shades = shades / _length(shades).clip(1e-6)[:, None, None]
    return _length(chroma - chroma @ shades.mT * shades) <= _COLOUR_NOISE


def _length(spectra: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(spectra).sum((1, 2)))


def _standardized(prints: np.ndarray) -> np.ndarray:
    coarse = _pixels(prints).reshape(-1, 8, 4, 8, 4).mean((2, 4)).reshape(-1, 64)
    return (coarse - coarse.mean(1, keepdims=True)) / (coarse.std(1, keepdims=True) + 1)
