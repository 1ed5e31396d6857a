"""How well near-duplicates are found, and how the search grows.

python benchmarks/duplicates.py DATA/flickr8k/images.zip
"""

import io
import sys
import time
import zipfile

import faiss
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from cutline.images.fingerprint import COARSE, COARSE_RADIUS, SIZE, fingerprint
from cutline.images.neighbours import duplicate_groups, first_matches


def _marked(image: Image.Image) -> Image.Image:
    ImageDraw.Draw(image).text((3, image.height - 12), "(c) Review", fill="white")
    return image


REPRINTS = {
    "half size": lambda image: image.reduce(2),
    "grey": ImageOps.grayscale,
    "20% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "credit printed on it": _marked,
    "2% off each edge": lambda image: ImageOps.crop(image, round(0.02 * image.width)),
    "5% off each edge": lambda image: ImageOps.crop(image, round(0.05 * image.width)),
    "mirrored": ImageOps.mirror,
}


def prints(pictures: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(map(fingerprint, pictures)), np.uint8).reshape(-1, SIZE)


def reprint(data: bytes, change) -> bytes:
    change(Image.open(io.BytesIO(data))).save(buffer := io.BytesIO(), "JPEG", quality=50)
    return buffer.getvalue()


def main(archive: zipfile.ZipFile) -> None:
    pictures = [archive.read(name) for name in archive.namelist() if name.endswith(".jpg")]
    known = prints(pictures)
    print(f"{len(known)} pictures fall into {len(set(duplicate_groups(known)))} groups")
    for name, change in REPRINTS.items():
        matches = first_matches(prints([reprint(data, change) for data in pictures[:1000]]), known)
        print(f"{name:22} found {np.mean(matches == np.arange(len(matches))):.3f}")
    for count in (100_000, 1_000_000):
        synthetic = np.random.default_rng(0).integers(0, 256, (count, SIZE), np.uint8)
        start = time.perf_counter()
        duplicate_groups(synthetic)
        ours, flat = time.perf_counter() - start, faiss.IndexBinaryFlat(64)
        flat.add(hashes := np.ascontiguousarray(synthetic[:, COARSE]))
        start = time.perf_counter()
        flat.range_search(hashes[:10_000], COARSE_RADIUS + 1)
        every = (time.perf_counter() - start) * count / 10_000
        print(
            f"{count:,} random hashes: {ours:.1f} s; all pairs {every:.0f} s, scaled up "
            f"from 10,000 queries; ratio {every / ours:.1f}"
        )


if __name__ == "__main__":
    main(zipfile.ZipFile(sys.argv[1]))
