"""Find and read lines of text, with the PaddleOCR models that RapidOCR ships."""

import logging
import threading
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

log = logging.getLogger(__name__)

_SIDE = 1280  # pixels along the page at which lines are sought
_OPTIONS = {
    "Global.log_level": "critical",
    "Global.use_preprocess_img": False,
    "Global.use_vertical_padding": False,
    "Det.limit_side_len": 32,
    "EngineConfig.onnxruntime.intra_op_num_threads": 1,  # pages run side by side instead
    "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
}


class Reading(NamedTuple):
    text: str
    confidence: float

    @property
    def merit(self) -> float:
        """Grows with the letters that are read surely."""
        return sum(map(str.isalnum, self.text)) * self.confidence**4


class _Engines(threading.local):
    """One for each thread, as an engine keeps each call's options."""

    def __init__(self) -> None:
        from rapidocr import LangRec, ModelType, OCRVersion, RapidOCR  # slow to import

        cyrillic = {"Rec.lang_type": LangRec.CYRILLIC, "Rec.model_type": ModelType.MOBILE}
        self.latin: Any = RapidOCR(params=_OPTIONS)
        self.cyrillic: Any = RapidOCR(
            params=_OPTIONS | cyrillic | {"Rec.ocr_version": OCRVersion.PPOCRV5}
        )


class Ocr:
    def __init__(self) -> None:
        self._engines = _Engines()
        self._has_cyrillic = True

    def find_lines(self, page: Image.Image) -> np.ndarray:
        """(N, 4, 2): each line's corners, clockwise from the top left, in the page's pixels."""
        scale = min(1.0, _SIDE / max(page.size))
        width, height = (max(32, 32 * round(side * scale / 32)) for side in page.size)
        small = _bgr(page.resize((width, height), Image.Resampling.BILINEAR))
        found = self._engines.latin(small, use_det=True, use_cls=False, use_rec=False)
        if getattr(found, "boxes", None) is None:
            return np.zeros((0, 4, 2))
        return np.asarray(found.boxes, float) * np.divide(page.size, (width, height))

    def read(self, line: Image.Image) -> Reading:
        return _read(self._engines.latin, line)

    def read_any(self, line: Image.Image) -> str | None:
        """None for a line in a script that no model at hand knows.

        The model that RapidOCR ships passes over Cyrillic letters, and so gives far too few for
        the line's length. RapidOCR then fetches another, once.
        """
        found = self.read(line)
        if _is_whole(found, line):
            return found.text.strip()
        if self._has_cyrillic:
            try:
                found = _read(self._engines.cyrillic, line)
            except Exception as error:  # its downloader raises many kinds
                if self._has_cyrillic:  # or another page has said so meanwhile
                    log.warning("the OCR model for Cyrillic could not be fetched (%.200s)", error)
                self._has_cyrillic = False
        return found.text.strip() if _is_whole(found, line) else None


def _read(engine: Any, line: Image.Image) -> Reading:
    found = engine(_bgr(line), use_det=False, use_cls=False, use_rec=True)
    return Reading(found.txts[0], float(found.scores[0])) if found.txts else Reading("", 0.0)


def _is_whole(found: Reading, line: Image.Image) -> bool:
    """Print has two letters or more in a length as long as the line's image is high."""
    return sum(map(str.isalnum, found.text)) >= 0.7 * (line.width / line.height - 3)


def _bgr(image: Image.Image) -> np.ndarray:
    return np.ascontiguousarray(np.asarray(image.convert("RGB"))[..., ::-1])
