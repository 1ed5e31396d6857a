"""Score `cutline extract` on PDFs and scans with known captions.

    python benchmarks/extract.py DATA/harvest [SET...]

The folder holds pdf/ and folders whose names start with `scans`, each with a truth.jsonl.
A pair is right when its picture is the true one and the two captions, as case-folded word
characters, have a difflib ratio of 0.8 or more. Each true caption matches once.
web_captions.py scores web pages.
"""

import json
import re
import sys
import time
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pypdfium2 as pdfium
from PIL import Image
from record import record, record_share

import cutline
from cutline.harvest.pdf.boxes import Box

Row = dict[str, Any]
PRINTED = (".pdf", ".png", ".jpg", ".tif")


def same_words(first: str, second: str) -> bool:
    a, b = (re.sub(r"\W", "", unicodedata.normalize("NFKC", t).casefold()) for t in (first, second))
    return SequenceMatcher(None, a, b, autojunk=False).ratio() >= 0.8


def same_picture(extracted: Row, true: Row) -> bool:
    """Whether two boxes are on one page, with an intersection over union of 0.5 or more."""
    a, b = Box(*extracted["box"]), Box(*true["box"])
    return extracted["page"] == true["page"] and 3 * (a & b).area >= a.area + b.area


def text_below(path: Path) -> Iterator[Row]:
    """The baseline for PDFs: each image with the text in the 30 points under it."""
    for number, page in enumerate(pdfium.PdfDocument(path), 1):
        for image in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]):
            (left, bottom, right, top), height = image.get_bounds(), page.get_height()
            if text := page.get_textpage().get_text_bounded(left, bottom - 30, right, bottom):
                box = [left, height - top, right, height - bottom]
                yield {"page": number, "box": box, "caption": text}


def printed_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if path.suffix in PRINTED]


def score(folder: Path, extract: Callable[[Path], Iterator[Row]]) -> tuple[int, int, int]:
    """How many pairs are right, how many were found, and how many are true."""
    truth = [row for row in _lines(folder / "truth.jsonl") if row["caption"]]
    right = predicted = 0
    for path in printed_files(folder):
        unmatched = [row for row in truth if row["file"] == path.name]
        for pair in extract(path):
            predicted += 1
            for row in unmatched:
                if same_picture(pair, row) and same_words(pair["caption"], row["caption"]):
                    unmatched.remove(row)
                    right += 1
                    break
    return right, predicted, len(truth)


def _lines(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def ours(path: Path) -> Iterator[Row]:
    return cutline.extract(path)


def simulated_scan(path: Path) -> Iterator[Row]:
    """The PDF at 180 dpi, skewed by up to 2 degrees, yellowed, with noise and JPEG loss."""
    rng, pages = np.random.default_rng(zlib.crc32(path.name.encode())), []
    for page in pdfium.PdfDocument(path):
        image = page.render(2.5).to_pil().convert("RGB")
        image = image.rotate(rng.uniform(-2, 2), Image.Resampling.BICUBIC, fillcolor="white")
        noisy = np.asarray(image) * (0.97, 0.94, 0.85) + rng.normal(0, 6, (*image.size[::-1], 1))
        pages.append(Image.fromarray(noisy.clip(0, 255).astype(np.uint8)))
    with TemporaryDirectory() as folder:
        scan = Path(folder, "scan.pdf")
        pages[0].save(scan, save_all=True, append_images=pages[1:], resolution=180, quality=60)
        yield from cutline.extract(scan)


def main(root: Path, wanted: list[str]) -> None:
    for name, extractors in (
        ("pdf", (ours, text_below)),
        *((folder.name, (ours,)) for folder in sorted(root.glob("scans*"))),
        ("pdf", (simulated_scan,)),
    ):
        for extract in extractors if not wanted or name in wanted else ():
            label = "cutline" if extract is ours else extract.__name__
            start = time.perf_counter()
            right, predicted, true = score(root / name, extract)
            seconds = time.perf_counter() - start
            record_share(name, label, "precision", right, predicted)
            record_share(name, label, "recall", right, true)
            record(name, label, "f1", 2 * right / (predicted + true), n=true)
            record(name, label, "seconds", seconds, n=len(printed_files(root / name)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
