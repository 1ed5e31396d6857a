"""Where cutline keeps what only saves time, and how it tells that a file has changed."""

import hashlib
from pathlib import Path

import platformdirs


def short_hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:16]


def cache_folder(kind: str, *key: str) -> Path:
    """In the user's cache, since the pictures' own folder may be read-only or tracked by DVC."""
    return platformdirs.user_cache_path("cutline") / kind / short_hash(*key)


def stamp_of(path: Path) -> str:
    try:
        found = path.stat()
    except OSError:  # reading it will say why
        return ""
    return f"{found.st_size} {found.st_mtime_ns}"
