"""The user's cache, which holds a database of results and some folders, under one size limit.

Results are keyed by a hash of their input. The least recently used are deleted first. A claim is a
lock file by which a running program says that it uses a file or folder, which is then kept.
"""

import os
import secrets
import shutil
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import repeat
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from cutline.core.array_cache import ArrayCache, Arrays, key_of
from cutline.core.cache import cache_root
from cutline.core.folders import size_of
from cutline.core.machine import Machine

RESULTS = "results.sqlite"
_CLAIMS, _LOCKS = "claims", "locks"
_NOTED_AT_ONCE = 1000  # times of use are written to the database in batches of this many


class UserCache(ArrayCache):
    """Models' features, thumbnails and uploads, each with the time at which it was last used."""

    def __init__(self, file: Path | None = None) -> None:
        super().__init__(file or cache_root() / RESULTS)
        self._used: set[bytes] = set()
        with self._open() as database:
            database.execute("create table if not exists used (key blob primary key, time)")

    def __getitem__(self, key: bytes) -> Arrays:
        arrays = super().__getitem__(key)
        self._note([key])
        return arrays

    def get(self, key: bytes) -> Arrays | None:
        with suppress(KeyError):
            return self[key]
        return None

    def put(self, entries: Iterable[tuple[bytes, Arrays]]) -> None:
        super().put(entries := list(entries))
        self._note(key for key, _ in entries)

    def close(self) -> None:
        self._write_uses()
        super().close()

    def trim(self, size: int) -> None:
        """Delete the least recently used results, until the file is within so many bytes."""
        oldest = "select key from memo left join used using (key) order by time, memo.rowid limit ?"
        while (excess := self._path.stat().st_size - size) > 0:
            with self._open() as database:
                (count,) = database.execute("select count() from memo").fetchone()
                # Delete the same share of the rows as the excess is of the file.
                keys = database.execute(oldest, [1 + count * excess // (excess + size)]).fetchall()
                for table in ("memo", "used"):
                    database.executemany(f"delete from {table} where key = ?", keys)
            if not keys:
                return

    def _note(self, keys: Iterable[bytes]) -> None:
        self._used.update(keys)
        if len(self._used) >= _NOTED_AT_ONCE:
            self._write_uses()

    def _write_uses(self) -> None:
        keys, self._used = self._used, set()
        with self._open() as database:
            uses = list(zip(list(keys), repeat(time.time())))
            database.executemany("insert or replace into used values (?, ?)", uses)


def upload_key(name: str) -> bytes:
    return key_of("upload", name)


def claim(path: Path) -> BaseFileLock:
    """Keep a file or folder of the cache from being deleted, for as long as the lock is held."""
    file = cache_root() / _CLAIMS / f"{path.name}.{secrets.token_hex(4)}"
    file.parent.mkdir(parents=True, exist_ok=True)
    (lock := FileLock(file, thread_local=False)).acquire()
    with suppress(OSError):
        os.utime(path)
    return lock


def cache_sizes() -> dict[str, int]:
    """Return the size in bytes of each top-level file or folder of the cache, except the locks."""
    parts = sorted(cache_root().glob("[!.]*"))
    return {part.name: size_of(part) for part in parts if part.name not in (_CLAIMS, _LOCKS)}


def trim_cache(size: int | None = None) -> None:
    """Delete what was least recently used, until the cache is within `size` bytes.

    `size` defaults to CUTLINE_CACHE_GB. Cached folders, such as converted models, may fill half of
    that, and the results database gets what they leave. Anything claimed stays, even over the
    limit.
    """
    size = Machine.from_environment().cache_bytes if size is None else size
    claimed, results = _claimed(), cache_root() / RESULTS
    kinds = [kind for kind in cache_root().glob("*/") if kind.name not in (_CLAIMS, _LOCKS)]
    folders = {folder: size_of(folder) for kind in kinds for folder in kind.glob("[!.]*/")}
    for folder in sorted(folders, key=_used_at):
        if sum(folders.values()) > size // 2 and folder.name not in claimed:
            shutil.rmtree(folder, ignore_errors=True)
            del folders[folder]
    if results.exists() and RESULTS not in claimed:
        with closing(UserCache()) as cache:
            cache.trim(max(0, size - sum(folders.values())))


def _claimed() -> set[str]:
    """Return the names that running programs have claimed, and delete the claims nobody holds."""
    names = set()
    for file in (cache_root() / _CLAIMS).glob("*"):
        try:
            FileLock(file).acquire(timeout=0).lock.release()
            file.unlink(missing_ok=True)
        except (Timeout, OSError):
            names.add(file.stem)
    return names


def _used_at(folder: Path) -> float:
    with suppress(OSError):
        return folder.stat().st_mtime
    return 0
