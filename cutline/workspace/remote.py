"""A DVC remote as a team's cache, used one stage at a time.

`dvc repro --pull` and `dvc push --run-cache` copy every record of every run each time, hold the
repository's lock meanwhile, and fail the stage if the remote is down. This copies one stage's.
DVC has no public call for that, so pyproject.toml bounds its version, and tests use a real remote.

A *record* is an entry of DVC's run cache, which maps a stage's inputs to its outputs' hashes.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from dvc.exceptions import CollectCacheError
from dvc.fs import generic
from dvc.stage.cache import _can_hash, _get_stage_hash

from cutline.core.errors import CutlineError


class RemoteError(CutlineError):
    pass


def has_remote(repo: Any) -> bool:
    return bool(repo.config["core"].get("remote"))


def reach(repo: Any) -> None:
    """Raise `RemoteError` unless the remote can be listed."""
    with _any_failure():
        store = _store(repo)
        with suppress(FileNotFoundError):  # a new one is empty
            store.fs.ls(store.path)


def pull(repo: Any, stage: Any) -> None:
    """Bring into the local cache what anyone has made from this stage's present inputs."""
    if not _can_hash(stage):
        return
    with _any_failure(), suppress(CollectCacheError):  # a record whose files were deleted
        locked = all(out.hash_info for out in stage.outs)
        # If dvc.lock does not describe the present inputs, look for a run-cache record that does.
        if not locked or stage.changed_stage() or not stage.deps_cached():
            stage.save_deps()
            _copy_records(stage, _store(repo), repo.cache.legacy)
            if not (record := repo.stage_cache._load(stage)):
                return
            stage = repo.stage_cache._create_stage(record, wdir=stage.wdir)
        for objects in stage.get_used_objs().values():
            if repo.cloud.pull(objects).failed:
                raise OSError("some files were not downloaded")


def push(repo: Any, stages: Sequence[Any]) -> None:
    """Upload the stages' outputs, and then their records, so that no record lacks its files."""
    with _any_failure():
        used_objects = (objects for stage in stages for objects in stage.get_used_objs().values())
        if repo.cloud.push(set().union(*used_objects)).failed:
            raise OSError("some files were not uploaded")
        store = _store(repo)
        for stage in filter(_can_hash, stages):
            _copy_records(stage, repo.cache.legacy, store)


def _store(repo: Any) -> Any:
    """Return the remote's root store, in DVC 2's layout, which is where run-cache records are."""
    return repo.cloud.get_remote_odb(hash_name="md5-dos2unix")


def _copy_records(stage: Any, source: Any, target: Any) -> None:
    """Copy the records for a stage's present inputs, unless `target` has them."""
    key = _get_stage_hash(stage)
    parts = ("runs", key[:2], key)
    for file in source.fs.find(source.fs.join(source.path, *parts)):
        copy = target.fs.join(target.path, *parts, source.fs.name(file))
        if not target.fs.exists(copy):
            generic.copy(source.fs, file, target.fs, copy)


@contextmanager
def _any_failure() -> Iterator[None]:
    """Turn any storage error into one `RemoteError`, and silence DVC's logs about each file."""
    logging.disable(logging.ERROR)
    try:
        yield
    except Exception as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        raise RemoteError(f"the DVC remote could not be used ({reason:.300})") from None
    finally:
        logging.disable(logging.NOTSET)
