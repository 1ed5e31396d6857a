"""How well near-duplicates are found, and how the search grows.

python benchmarks/duplicates.py DATA/flickr8k/images.zip [BLENDS...]

BLENDS are the sizes of synthetic sets on which the search is timed.
"""

import io
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from record import record, record_share

from cutline.pictures.fingerprint import SIZE, fingerprint, hashes
from cutline.pictures.near_duplicates import duplicate_groups

RNG = np.random.default_rng(0)


def _cut(image: Image.Image, shares: np.ndarray) -> Image.Image:
    return ImageOps.crop(image, tuple((shares * np.tile(image.size, 2)).round().astype(int)))


def _marked(image: Image.Image) -> Image.Image:
    ImageDraw.Draw(image).text((3, image.height - 12), "(c) Review", fill="white")
    return image


REPRINTS = {
    "half size": lambda image: image.reduce(2),
    "grey": ImageOps.grayscale,
    "20% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "credit printed on it": _marked,
    "mirrored": ImageOps.mirror,
    "5% off each side": lambda image: _cut(image, np.full(4, 0.05)),
    "10% off each side": lambda image: _cut(image, np.full(4, 0.1)),
    "0 to 10% off each side": lambda image: _cut(image, RNG.uniform(0, 0.1, 4)),
    "the same, and mirrored": lambda image: ImageOps.mirror(_cut(image, RNG.uniform(0, 0.1, 4))),
}


def prints(pictures: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(map(fingerprint, pictures)), np.uint8).reshape(-1, SIZE)


def reprint(data: bytes, change) -> bytes:
    change(Image.open(io.BytesIO(data))).save(buffer := io.BytesIO(), "JPEG", quality=50)
    return buffer.getvalue()


def main(path: Path, sizes: list[int]) -> None:
    data_set = path.parent.name
    with zipfile.ZipFile(path) as archive:
        pictures = [archive.read(name) for name in archive.namelist() if name.endswith(".jpg")]
    known = prints(pictures)
    groups = duplicate_groups(known)
    record_share(
        data_set, "originals", "joined", np.sum(np.bincount(groups)[groups] > 1), len(known)
    )
    for name, change in REPRINTS.items():
        copies = prints([reprint(data, change) for data in pictures[:1000]])
        groups = duplicate_groups(np.concatenate([copies, known]))
        record_share(data_set, name, "found", np.sum(groups[:1000] == groups[1000:2000]), 1000)
    for count in sizes:
        blends = sum(known[rows] // 3 for rows in RNG.integers(len(known), size=(3, count)))
        start = time.perf_counter()
        duplicate_groups(blends)
        ours, whole = time.perf_counter() - start, hashes(blends, every_view=False)[:, 0]
        start = time.perf_counter()
        for views in hashes(blends[:20], every_view=True):
            np.bitwise_count(views[:, None] ^ whole).min()
        every = (time.perf_counter() - start) * count / 20
        record(f"{data_set}_{count}", "cutline", "seconds", ours)
        record(f"{data_set}_{count}", "all_pairs", "seconds", every, n=20)  # scaled up from 20


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(int, sys.argv[2:])))
