"""The served collection, which is loaded, indexed and kept up to date while the app answers."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from cutline.collection.collection import Collection
from cutline.collection.places import Places
from cutline.core.errors import CutlineError
from cutline.corpus.listing import NONE_READ
from cutline.encoders.embedder import Embedder
from cutline.inference.loading import is_converted, model_stamp, open_for_search

log = logging.getLogger(__name__)

WATCH_SECONDS = 2
_MODEL_SECONDS = 5  # that a request waits for the model, before it goes on without it
_VERSIONS = count(1)


class NotReadyError(CutlineError):
    """The same request will succeed later."""


@dataclass
class ServedCollection:
    """The collection under one model."""

    collection: Collection
    phase: str = "loading the model"
    seconds_left: float | None = None
    version: int = field(default_factory=lambda: next(_VERSIONS))
    has_model: threading.Event = field(default_factory=threading.Event)
    made: dict[Any, Any] = field(default_factory=dict)  # what is worked out from it, by kind
    making: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_ready(self) -> bool:
        return self.phase == "ready"

    def model(self) -> Embedder:
        if not self.has_model.wait(_MODEL_SECONDS):
            raise NotReadyError("The model is still loading.")
        return self.collection.embedder

    def counts(self) -> tuple[int, int]:
        """How many pictures are listed, and how many of them are encoded."""
        collection = self.collection
        listed = len(collection) + collection.indexer.waiting
        return listed, int(np.count_nonzero(collection.store.encoded()))


class Archive:
    def __init__(self, places: Places, on_failure: Callable[[Exception], None]) -> None:
        self.places = places
        self.current: ServedCollection | None = None
        self.trouble: str | None = None
        self.stopping, self._has_view = threading.Event(), threading.Event()
        self._on_failure, self._model_stamp = on_failure, ""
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

    def view(self) -> ServedCollection:
        if not self._has_view.wait(_MODEL_SECONDS) or self.current is None:
            raise NotReadyError("The pictures are still being listed.")
        return self.current

    def collection(self) -> Collection:
        return self.view().collection

    def spawn(self, module: str, argument: str) -> "subprocess.Popen[bytes]":
        """Run a module in a child process, for work that would block the server's threads."""
        command = [sys.executable, "-P", "-m", module, argument]
        self._children.append(child := subprocess.Popen(command, stdin=subprocess.DEVNULL))
        return child

    def _run(self) -> None:
        try:
            self._open()
        except KeyboardInterrupt:
            return
        except Exception as error:
            return self._on_failure(error)
        pause = float(WATCH_SECONDS)
        with suppress(KeyboardInterrupt):
            while not self.stopping.wait(pause):
                began = time.monotonic()
                is_idle = not self._follow()
                # Looking through a large folder takes a tenth of the time at most.
                pause = max(WATCH_SECONDS, 10 * (time.monotonic() - began) * is_idle)

    def _follow(self) -> bool:
        """Take in what has changed, and say if anything has. During a fit, the last model stays."""
        assert self.current
        try:
            if model_stamp(self.places.model) in ("", self._model_stamp):
                has_changed = self._refresh(self.current)
            else:
                self._open()
                has_changed = True
        except Exception as error:  # It is tried again.
            if self.trouble != (trouble := f"What has changed could not be loaded: {error}"):
                log.warning("%s", trouble)
            self.trouble, self.current.phase = trouble, "ready"
            return False
        self.trouble, self.current.phase = None, "ready"
        return has_changed

    def _open(self) -> None:
        """The first is shown as soon as it has pictures, and a later one once it is whole."""
        model = self.places.model
        view = ServedCollection(
            Collection(self.places, lambda: open_for_search(model, prepack_weights=True))
        )
        self._model_stamp, steps = model_stamp(model), view.collection.refreshing()
        while not len(view.collection):
            if next(steps, True):
                raise CutlineError(NONE_READ)
        if not self.current:
            self._show(view)
        converting = self._convert(view.collection.embedder)
        view.has_model.set()
        self._take(view, steps)
        self._show(view)
        view.phase = "finishing"
        if converting and not converting.wait() and is_converted(model):
            view.collection.embedder = open_for_search(model, prepack_weights=True)
        view.phase = "ready"
        log.info("ready, with %s pictures", f"{view.counts()[1]:,}")

    def _refresh(self, view: ServedCollection) -> bool:
        collection = view.collection
        before = collection.store.version, collection.log.reloads
        self._take(view, collection.refreshing())
        if has_changed := before != (collection.store.version, collection.log.reloads):
            view.version = next(_VERSIONS)
        if before[0] != collection.store.version:
            with view.making:
                view.made.clear()
        return has_changed

    def _take(self, view: ServedCollection, steps: Iterator[None]) -> None:
        """Go through the steps of a refresh, and work out how long the rest will take."""
        start: tuple[float, int] | None = None
        try:
            for _ in steps:
                if self.stopping.is_set():
                    raise KeyboardInterrupt
                listed, encoded = view.counts()
                view.phase = "indexing" if encoded < listed else view.phase
                if start and encoded > start[1]:
                    rate = (time.monotonic() - start[0]) / (encoded - start[1])
                    view.seconds_left = rate * max(0, listed - encoded)
                elif encoded:  # The first step has loaded the network.
                    start = time.monotonic(), encoded
        finally:
            view.seconds_left = None

    def _show(self, view: ServedCollection) -> None:
        self.current = view
        self._has_view.set()

    def _convert(self, embedder: Embedder) -> "subprocess.Popen[bytes] | None":
        if not embedder.can_convert:
            return None
        return self.spawn("cutline.inference.convert", self.places.model)
