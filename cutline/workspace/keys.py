"""Keep the credentials that URLs may carry, such as API keys, out of params.yaml and git.

params.yaml holds each such URL masked, with the secret redacted. The *whole* URLs are in a folder
that git ignores.
"""

import logging
import re
from pathlib import Path
from typing import Any

from cutline.core.addresses import masked, masked_with_path, with_addresses
from cutline.core.errors import CutlineError
from cutline.core.folders import write_atomically
from cutline.workspace.params import PARAMS

log = logging.getLogger(__name__)

KEYS = Path(".keys/addresses.txt")


def move_keys_out_of_params() -> None:
    """Mask each address in the text of params.yaml, comments too, once it is safe in `KEYS`."""
    text = PARAMS.read_bytes().decode("utf-8", "surrogateescape")
    addresses = set(re.findall(r"""(?i)https?://(?:[^\s'",\]}]|[,\]}'](?=[^\s,\]}]))+""", text))
    # Longest first, as one address may be the start of another.
    keyed = sorted((a for a in addresses if masked_with_path(a) != a), key=len, reverse=True)
    if not keyed:
        return
    KEYS.parent.mkdir(mode=0o700, exist_ok=True)
    write_atomically(KEYS.with_name(".gitignore"), "*\n")
    lines = dict.fromkeys([*_whole_addresses(), *keyed])
    write_atomically(KEYS, "".join(f"{line}\n" for line in lines))
    for address in keyed:
        text = text.replace(address, masked_with_path(address))
    write_atomically(PARAMS, text)
    log.info("an address may hold a key, so it is masked in %s and kept in %s", PARAMS, KEYS)


def with_keys(tree: Any) -> Any:
    """Return a JSON tree of settings with its masked URLs restored, where `KEYS` has them."""
    whole = {masked_with_path(address): address for address in _whole_addresses()}
    return with_addresses(tree, lambda address: whole.get(address, address))


def require_keys(tree: Any) -> None:
    """Refuse to fetch an address that is still masked."""

    def require(address: str) -> str:
        if "REDACTED-" in address:
            raise CutlineError(
                f"{masked(address)}: a part of this address may be a key, so git does not have it; "
                f"put the whole address on a line of {KEYS.as_posix()}"
            )
        return address

    with_addresses(tree, require)


def _whole_addresses() -> list[str]:
    return KEYS.read_text("utf-8-sig", "surrogateescape").split() if KEYS.exists() else []
