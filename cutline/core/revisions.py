"""Which commit of each model on the hub a workspace uses, so that a team gets the same weights."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from cutline.core.folders import read_json, write_json

HUB_LOCK = Path("hub.lock")

_pinned: dict[str, str] = {}


def pin(revisions: Mapping[str, str]) -> None:
    """For the rest of this process."""
    _pinned.clear()
    _pinned.update(revisions)


def revision_of(repository: str | None) -> str | None:
    """None, which means the latest, for a folder or outside a stage."""
    return _pinned.get(repository or "")


def read_revisions() -> dict[str, str]:
    return read_json(HUB_LOCK) if HUB_LOCK.exists() else {}


def record_revisions(repositories: Iterable[str], *, online: bool) -> dict[str, str]:
    """Add to hub.lock those that it lacks: as this machine has them, or else as the hub does.

    One that cannot be found is left out, and the stage that needs it says why.
    """
    known = read_revisions()
    found = {name: _look_up(name, online) for name in sorted(set(repositories) - set(known))}
    added = {name: commit for name, commit in found.items() if commit}
    if added or not HUB_LOCK.exists():
        write_json(partial := HUB_LOCK.with_name(".hub.lock.partial"), known | added)
        partial.replace(HUB_LOCK)
    return known | added


def _look_up(repository: str, online: bool) -> str | None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

    try:
        for name in ("config.json", "model.safetensors"):
            if isinstance(cached := try_to_load_from_cache(repository, name), str):
                return Path(cached).parent.name
        address = hf_hub_url(repository, "config.json")
        return get_hf_file_metadata(address, timeout=5).commit_hash if online else None
    except Exception:  # the hub's client raises many kinds
        return None
