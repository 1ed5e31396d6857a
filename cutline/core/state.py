"""Where a long stage keeps its scratch files, and what it resumes from."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cutline.core import ranks

STATE = Path(".state")
FINISHED = "finished"  # a file in the folder of a run that has succeeded


@dataclass(frozen=True)
class State:
    """A stage's working folder. It lies outside the outputs, as DVC deletes those before a run."""

    path: Path
    code: str = ""  # a hash of the code that trains

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for this run alone, which its ranks share."""
        folder = self.path / "scratch"
        if ranks.is_first():
            shutil.rmtree(folder, ignore_errors=True)  # what a killed run left
            folder.mkdir(parents=True, exist_ok=True)
        ranks.wait()
        try:
            yield folder
            ranks.wait()
        finally:
            if ranks.is_first():
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def run(self, *identity: object) -> Iterator[Path]:
        """Yield the checkpoint folder of the run with this `identity` (its settings and data).

        The same identity and code get the same folder, so an interrupted run resumes. Other runs'
        folders are deleted only once this one has succeeded. Its own stays, because the process may
        yet be killed before DVC has recorded the outputs.
        """
        key = hashlib.sha256(json.dumps([self.code, *identity]).encode()).hexdigest()[:16]
        folder = self.path / f"run-{key}"
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
        if ranks.is_first():
            (folder / FINISHED).touch()
        for other in self.path.glob("run-*"):
            if other != folder and ranks.is_first():
                shutil.rmtree(other)
