"""Where cutline keeps what only saves time, and how it tells that a file has changed."""

import hashlib
import os
from pathlib import Path

import platformdirs


def short_hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:16]


def cache_root() -> Path:
    return platformdirs.user_cache_path("cutline")


def cache_folder(kind: str, *key: str) -> Path:
    """Return the path of the folder for this kind and key in the user's cache.

    Nothing is cached beside the pictures, as their folder may be read-only or tracked by DVC.
    """
    return cache_root() / kind / short_hash(*key)


def lock_file(path: Path) -> Path:
    """Return the lock file that stands for a path.

    It lies in the cache, since the path may not exist yet, or be no place to leave a lock.
    """
    file = cache_folder("locks", str(path.resolve()))
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def stamp_of(path: Path | str) -> str:
    """Return a file's stamp: its size, modification time and inode, or "" if `stat` fails."""
    try:
        status = os.stat(path)  # noqa: PTH116 (for a million files, a Path each is slow)
    except OSError:  # reading it will say why
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"
