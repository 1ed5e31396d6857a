"""Trials: a stage's real work on a sample of its corpus, timed and scaled to the whole.

The trials of one corpus share a folder, in which each leaves its outputs for the next.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from cutline.core.folders import read_json


@dataclass(frozen=True)
class Sample:
    """The folder of a small sample of a corpus, with the size of the whole corpus."""

    folder: Path
    pictures: int  # in the whole corpus
    captions: int
    train_share: float

    @property
    def train(self) -> int:
        return max(2, round(self.pictures * self.train_share))

    @property
    def corpus(self) -> Path:
        return self.folder / "corpus"

    @classmethod
    def read(cls, folder: Path) -> "Sample":
        return cls(folder, **read_json(folder / "sample.json"))


@dataclass(frozen=True)
class Cost:
    """A stage's estimated cost on the whole corpus."""

    start: float  # seconds that do not grow with the corpus, as for imports
    work: float  # seconds that do
    disk: float  # bytes


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def process_age() -> float:
    return time.time() - psutil.Process().create_time()
