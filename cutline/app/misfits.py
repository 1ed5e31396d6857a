"""How well each caption fits its picture, worked out in the background."""

import threading

import numpy as np

from cutline.app.archive import Archive, NotReadyError, View
from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError
from cutline.search.caption_vectors import CaptionVectors

_RIVALS = 500


class Misfits:
    """A fit is how many standard deviations a caption scores its own picture above other ones."""

    def __init__(self, archive: Archive, view: View) -> None:
        if not view.is_ready:
            raise NotReadyError("Captions are judged once the pictures are indexed.")
        if not view.model().reads_text:
            raise CutlineError("This model reads no text, so it cannot judge captions.")
        self._view, self._stopping = view, archive.stopping
        self._rows = np.flatnonzero(view.catalogue.captioned & view.vectors.has)
        self._fits = np.full(len(view.catalogue), np.inf, np.float32)
        self._rivals = view.vectors.of(view.vectors.sample(_RIVALS))
        self._captions = CaptionVectors(view.model())
        self.total, self.done = len(self._rows), 0
        self._failure: Exception | None = None
        (thread := threading.Thread(target=self._judge_all, daemon=True)).start()
        thread.join(2)

    def worst_first(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are judged so far, and their fits."""
        if self._failure:
            raise CutlineError(f"The captions could not be judged: {self._failure}")
        rows = self._rows[: self.done]
        rows = rows[np.argsort(self._fits[rows], kind="stable")]
        return rows, self._fits[rows]

    def _judge_all(self) -> None:
        try:
            for rows in in_chunks(self._rows.tolist(), 256):
                pictures = self._view.vectors.of(np.array(rows))
                for about, picture in zip(self._view.catalogue.about(rows), pictures, strict=True):
                    if self._stopping.is_set():
                        return
                    with self._view.reading:  # one at a time, so that searches get their turn
                        texts = self._captions.of((about["caption"] or " ").split("\n"))
                    others = np.einsum("cd,nd->cn", texts, self._rivals)
                    fits = (texts @ picture - others.mean(1)) / others.std(1).clip(1e-6)
                    self._fits[about["row"]] = fits.min()
                    self.done += 1
        except (CutlineError, OSError) as error:
            self._failure = error
