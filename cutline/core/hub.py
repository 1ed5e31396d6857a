"""Models on the Hugging Face hub: the commit that a workspace uses, and the cached copy of it.

A workspace pins each model's commit, so that a team gets the same weights. A model that is in the
hub's cache is loaded from that folder, because the libraries make requests for any name, even one
that is pinned and cached.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from cutline.core.errors import CutlineError
from cutline.core.folders import read_json, write_json

log = logging.getLogger(__name__)

Loaded = TypeVar("Loaded")

HUB_LOCK = Path("hub.lock")
# A loader takes a missing file of these kinds for a model that has none, and does not fail.
TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json|*.model|vocab.*")

_pinned: dict[str, str] = {}


def pin(revisions: Mapping[str, str]) -> None:
    """Use these commits for the rest of this process."""
    _pinned.clear()
    _pinned.update(revisions)


def revision_of(repository: str) -> str | None:
    """The commit that is pinned for a repository. There is none outside a stage."""
    return _pinned.get(repository)


def load_pretrained(
    name: str,
    load: Callable[[str, str | None], Loaded],
    *,
    needs: Iterable[str] = (),
    revision: str | None = None,
) -> Loaded:
    """Load a model from its folder or the cache with no request, or else from the hub.

    Args:
        name: A folder, or a repository on the hub.
        load: Takes a folder or a repository, and the commit that is wanted of a repository.
        needs: Files without which `load` would succeed and be wrong. Each entry is a list of
            patterns, joined by |, of which one has to match.
        revision: The commit, if it is not the pinned one.
    """
    if Path(name).is_dir():
        return load(name, None)
    revision = revision or revision_of(name)
    if (snapshot := cached_snapshot(name, revision)) and all(_has(snapshot, n) for n in needs):
        try:
            return load(str(snapshot), None)
        except CutlineError:
            raise
        except Exception:  # A download was cut short, which loaders tell in many ways.
            log.info("the cached copy of %s is incomplete, so the rest is fetched", name)
    return load(name, revision)


def cached_snapshot(repository: str, revision: str | None = None) -> Path | None:
    """Return the folder of a commit in the hub's local cache, or None if it is not there.

    With no `revision`, it is that of main, or else the newest, because a download by commit does
    not tell the cache that the commit is main.
    """
    from huggingface_hub import constants

    root = Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    snapshots = {file.parent.name: file.parent for file in root.glob("snapshots/*/*")}
    if revision:
        return snapshots.get(revision)
    main = root / "refs/main"
    newest = max(snapshots.values(), key=lambda folder: folder.stat().st_mtime, default=None)
    return snapshots.get(main.read_text("utf-8").strip(), newest) if main.is_file() else newest


def _has(snapshot: Path, patterns: str) -> bool:
    """Tell whether a snapshot has a file that matches one of the patterns, which | separates.

    A single file name also counts if the cache has recorded that the repository has no such file.
    """
    absent = snapshot.parents[1] / ".no_exist" / snapshot.name / patterns
    return any(any(snapshot.glob(each)) for each in patterns.split("|")) or (
        "|" not in patterns and absent.exists()
    )


def read_revisions() -> dict[str, str]:
    return read_json(HUB_LOCK) if HUB_LOCK.exists() else {}


def record_revisions(repositories: Iterable[str], *, online: bool) -> dict[str, str]:
    """Pin in hub.lock the repositories that it lacks, and return all its commits.

    Each gets the commit that is cached on this machine or else, if `online`, the hub's latest.

    One that cannot be found is left out, and the stage that needs it says why.
    """
    known = read_revisions()
    commits = {name: _look_up(name, online) for name in sorted(set(repositories) - set(known))}
    added = {name: commit for name, commit in commits.items() if commit}
    if added or not HUB_LOCK.exists():
        write_json(HUB_LOCK, known | added)
    return known | added


def _look_up(repository: str, online: bool) -> str | None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    if snapshot := cached_snapshot(repository):
        return snapshot.name
    try:
        address = hf_hub_url(repository, "config.json")
        return get_hf_file_metadata(address, timeout=5).commit_hash if online else None
    except Exception:  # the hub's client raises many kinds
        return None
