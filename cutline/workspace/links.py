"""The git-ignored links that keep this machine's paths out of dvc.yaml and dvc.lock.

Like the rest of this package, it takes the current folder for the workspace.
"""

import os
from pathlib import Path

import cutline
from cutline.core.errors import CutlineError

LIBRARY = Path(cutline.__file__).resolve().parent
LIB = Path(".lib")
INPUT = Path("input")
LINKS = Path(".links")


class WorkspaceInSourceError(CutlineError):
    """A source folder contains the workspace, whose files would pass for new data."""


def link(path: Path, target: Path) -> None:
    """Make `path` a link to the folder `target`, unless it already is."""
    if path.is_symlink():
        if path.resolve() == target.resolve():
            return
        path.unlink()
    elif path.exists():
        raise CutlineError(f"{path}: should be a link to {target}; move it out of the way")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.symlink_to(target.resolve(), target_is_directory=True)
    except OSError as error:
        hint = "; on Windows, turn on Developer Mode" if os.name == "nt" else ""
        raise CutlineError(f"{path}: cannot make a link ({error.strerror}){hint}") from None


def check_dependency(path: Path) -> None:
    """Refuse a folder whose changes DVC would miss, or which would change with every run."""
    if not path.is_dir():
        return
    if Path.cwd().resolve().is_relative_to(path.resolve()) or path == Path("data"):
        raise WorkspaceInSourceError(
            f"the pictures would be sought in {path.resolve()}, which holds the workspace's own "
            "files; keep them in a folder of their own, and name it in images"
        )
    for parent, folders, _ in os.walk(path):
        for folder in folders:
            if (inner := Path(parent, folder)).is_symlink():
                raise CutlineError(
                    f"{inner} is a link inside {path}, and DVC would not see its files change; "
                    "list the folders one by one in source or images"
                )
