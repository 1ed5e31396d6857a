"""A workspace's latest results."""

import os
from pathlib import Path

from cutline.artifacts.folder import read_manifest
from cutline.artifacts.results import Result, read_results
from cutline.errors import CutlineError
from cutline.workspace.graph import REPORT


def results(workspace: str | os.PathLike[str] = ".") -> list[Result]:
    """The rows of data/report/results.parquet."""
    folder = Path(workspace, REPORT)
    if not folder.is_dir():
        raise CutlineError(f"{folder}: there is no report yet; run `dvc repro` in the workspace")
    read_manifest(folder, "report")
    return read_results(folder)
