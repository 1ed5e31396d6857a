"""From a query's text and example pictures to one vector."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cutline.app.archive import Archive, View
from cutline.core.errors import CutlineError
from cutline.encoders.embedder import unit


class Queries:
    """It remembers recent ones, since every further page asks again."""

    def __init__(self, archive: Archive, view: View) -> None:
        self._marks, self._view = archive.marks, view
        self.text = lru_cache(512)(self._text)
        self._example = lru_cache(512)(self._picture)

    def vector(self, text: str, examples: Sequence[str], base: bool) -> np.ndarray:
        """The text counts as much as all the examples."""
        if not examples:
            return self.text(text, base)[0]
        parts = [np.mean(list(map(self._example, examples)), 0)]
        parts += [self.text(text, False)[0]] if text else []
        return unit(unit(np.array(parts)).sum(0))

    def _text(self, text: str, base: bool) -> tuple[np.ndarray, float | None]:
        """Its vector, and the cosine under which a picture does not fit it."""
        model = self._view.model()
        with self._view.reading:
            if base:
                return model.base_texts([text])[0], None
            return model.texts([text])[0], model.least_hit(text)

    def _picture(self, name: str) -> np.ndarray:
        view = self._view
        (row,) = view.catalogue.rows_of([name])
        if row is not None and view.vectors.has[row]:
            return np.asarray(view.vectors.of(np.array([row]))[0])
        data = (
            self._marks.upload(name)
            if row is None
            else view.catalogue.read(*view.catalogue.about([row]))
        )
        if data is None:
            raise CutlineError("The example picture is no longer here.")
        return np.asarray(view.model().files([data])[0])
