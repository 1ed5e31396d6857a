"""The served pictures and model, which load and are indexed while the app already answers."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from cutline.app.marks import Marks
from cutline.app.subject import Subject
from cutline.core.errors import CutlineError
from cutline.core.folders import MANIFEST
from cutline.core.imports import IMPORTING
from cutline.corpus.listing import NONE_READ, Listed, is_corpus
from cutline.encoders.embedder import Embedder
from cutline.search.catalogue import Catalogue
from cutline.search.index import IndexFile
from cutline.search.indexing import default_folder, encoded, kept_index, source_key
from cutline.search.loading import is_converted, open_quickly
from cutline.search.quick import QuickEmbedder
from cutline.search.vectors import Vectors

log = logging.getLogger(__name__)

WATCH_SECONDS = 2
_MODEL_SECONDS = 5  # that a request waits for the model, before it goes on without it
_VERSIONS = count(1)


class NotReadyError(CutlineError):
    """The same request will succeed later."""


@dataclass
class View:
    """One state of the pictures and the model. A request sees a single one."""

    catalogue: Catalogue
    vectors: Vectors
    embedder: Embedder | None = None
    phase: str = "loading the model"
    seconds_left: float | None = None
    version: int = field(default_factory=lambda: next(_VERSIONS))
    has_model: threading.Event = field(default_factory=threading.Event)
    reading: threading.Lock = field(default_factory=threading.Lock)  # tokenizers take turns
    made: dict[Any, Any] = field(default_factory=dict)  # what is worked out from it, by kind
    making: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_ready(self) -> bool:
        return self.phase == "ready"

    def model(self) -> Embedder:
        if not self.has_model.wait(_MODEL_SECONDS) or self.embedder is None:
            raise NotReadyError("The model is still loading.")
        return self.embedder


class Archive:
    def __init__(self, subject: Subject, on_failure: Callable[[Exception], None]) -> None:
        self.subject, self.marks = subject, Marks(subject.marks)
        self.current: View | None = None
        self.trouble: str | None = None
        self.stopping, self._has_view = threading.Event(), threading.Event()
        self._on_failure = on_failure
        self._children: list[subprocess.Popen[bytes]] = []
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """What has been indexed is kept."""
        self.stopping.set()
        for child in self._children:
            child.kill()
        self._thread.join(20)

    def view(self) -> View:
        if not self._has_view.wait(_MODEL_SECONDS) or self.current is None:
            raise NotReadyError("The pictures are still being listed.")
        return self.current

    def spawn(self, module: str, argument: str) -> "subprocess.Popen[bytes]":
        """For work that would hold the interpreter up."""
        command = [sys.executable, "-P", "-m", module, argument]
        self._children.append(child := subprocess.Popen(command, stdin=subprocess.DEVNULL))
        return child

    def _run(self) -> None:
        seen = self.subject.stamps()
        try:
            self._load(keep_model=False)
        except KeyboardInterrupt:
            return
        except Exception as error:
            return self._on_failure(error)
        with suppress(KeyboardInterrupt):
            while not self.stopping.wait(WATCH_SECONDS):
                seen = self._follow(seen)

    def _follow(self, seen: list[str]) -> list[str]:
        """Load what a stage has written anew. While a model is fitted, the last one serves."""
        model, *corpora = self.subject.stamps()
        is_ingesting = any(then and not now for then, now in zip(seen[1:], corpora, strict=True))
        if is_ingesting or (stamps := [model or seen[0], *corpora]) == seen:
            return seen
        try:
            self._load(keep_model=stamps[0] == seen[0])
            self.trouble = None
        except Exception as error:  # the next change is tried again
            self.trouble = f"What has changed could not be loaded in full: {error}"
            log.warning("%s", self.trouble)
        return stamps

    def _load(self, keep_model: bool) -> None:
        sources, model, earlier = self.subject.sources, self.subject.model, self.current
        if not len(catalogue := Catalogue(sources, wait_for_captions=False)):
            raise CutlineError(NONE_READ)
        self.marks.relink(catalogue.ids_now)
        view = View(catalogue, Vectors(len(catalogue)))
        if not earlier:
            self._show(view)
        embedder = earlier.model() if earlier and keep_model else open_quickly(model, lasts=True)
        self._read_index(view, folder := default_folder(embedder.digest, sources))
        view.embedder, view.phase = embedder, "indexing"
        view.has_model.set()
        converting = None if keep_model else self._convert(embedder)
        if not (keep_model or view.vectors.has.any()):
            self._take_from_training(view, folder)
        self._show(view)
        captions = threading.Thread(target=self._read_captions, args=[view], daemon=True)
        captions.start()
        if not view.vectors.has.all():
            kept_index(folder, embedder.digest, sources, self._encoder(view))
            self._read_index(view, folder)
        view.phase, view.seconds_left = "finishing", None
        captions.join()
        if converting and not converting.wait() and is_converted(model):
            view.embedder = open_quickly(model, lasts=True)
        view.phase = "ready"
        log.info("ready, with %s pictures", f"{view.vectors.has.sum():,}")

    def _show(self, view: View) -> None:
        self.current = view
        self._has_view.set()

    def _read_index(self, view: View, folder: Path) -> None:
        if (folder / MANIFEST).exists():
            vectors, stored = Vectors(len(view.catalogue)), IndexFile(folder)
            vectors.load(stored, view.catalogue.rows_in(stored.pictures))
            view.vectors = vectors

    def _read_captions(self, view: View) -> None:
        if not view.catalogue.is_whole:
            whole = Catalogue(self.subject.sources)
            if whole.stamp == view.catalogue.stamp:  # or else the rows have moved
                view.catalogue = whole

    def _convert(self, embedder: Embedder) -> "subprocess.Popen[bytes] | None":
        if isinstance(embedder, QuickEmbedder):
            return None
        with IMPORTING:
            from cutline.search.convert import can_convert

        return (
            self.spawn("cutline.search.convert", self.subject.model)
            if can_convert(embedder)
            else None
        )

    def _take_from_training(self, view: View, folder: Path) -> None:
        corpus, *others = self.subject.sources
        if (encodings := self.subject.encodings) and is_corpus(corpus) and not others:
            with IMPORTING:
                from cutline.search.preindex import preindex

            preindex(Path(self.subject.model), corpus, encodings)
            self._read_index(view, folder)

    def _encoder(
        self, view: View
    ) -> Callable[[Iterable[Listed]], Iterator[tuple[list[Listed], np.ndarray]]]:
        """It also puts each vector in the view at once."""
        catalogue, lacking = view.catalogue, np.flatnonzero(~view.vectors.has)
        rows = dict(zip(catalogue.keys(lacking), lacking.tolist(), strict=True))
        keys = {source: source_key(source) for source in self.subject.sources}

        def encode(pictures: Iterable[Listed]) -> Iterator[tuple[list[Listed], np.ndarray]]:
            began, timed, done = 0.0, 0, 0
            for chunk, found in encoded(view.model(), pictures):
                own = np.array([rows.get((keys[p.source], p.name), -1) for p in chunk])
                view.vectors.put(own[own >= 0], found["embedding"][own >= 0])
                done += len(chunk)
                if began:  # the first chunk has loaded the network
                    timed += len(chunk)
                    rate = (time.monotonic() - began) / timed
                    view.seconds_left = rate * max(0, len(rows) - done)
                began = began or time.monotonic()
                yield chunk, found["embedding"]
                if self.stopping.is_set():
                    raise KeyboardInterrupt

        return encode
