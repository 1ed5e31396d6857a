"""Web addresses: telling them from paths, and masking the keys that they may carry."""

import hashlib
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

_PASSWORD = re.compile(r"(?i)(?<=://)[^\s/?#]*@")
# What follows the path of a whole address, or of a relative one that has a named parameter.
_QUERY = re.compile(
    r"(?i)(\bhttps?://[^\s?;#]*|(?<=\S)(?=[?;][\w.-]+=))([?;#]\S*?)(?=[:,]?(?:\s|$))"
)
_PARAMETER = re.compile(r"(?<=[?&;#])(?:([^?&;#=]{1,40})=(?!=*(?:[?&;#]|$)))?([^?&;#]+)")
_MASK = re.compile(r"REDACTED(?:-[0-9a-f]{12})?")
# These say which page or size is meant. Any other might be a key, whatever it is called.
_PLAIN = re.compile(
    r"(?i)(?:id|p|page|paged|(?:article|post|page|story|news|photo|image|item)_?id|issue|year|lang"
    r"|w|h|width|height|size|q|quality|format|fm|fit|v|ver)=[\w.-]{1,12}"
)


def masked(text: str) -> str:
    """In each address, a parameter's value becomes a hash, so that addresses stay distinct."""

    def parameter(found: re.Match[str]) -> str:
        if _PLAIN.fullmatch(found[0]) or _MASK.fullmatch(found[2]):
            return found[0]
        digest = hashlib.sha256(unquote(found[0]).encode(errors="replace")).hexdigest()[:12]
        return f"{found[1]}=" * bool(found[1]) + f"REDACTED-{digest}"

    return _QUERY.sub(lambda m: m[1] + _PARAMETER.sub(parameter, m[2]), _PASSWORD.sub("", text))


def with_addresses(tree: Any, change: Callable[[str], str]) -> Any:
    """Settings as JSON has them, with each value that is an address passed through `change`."""
    if isinstance(tree, dict):
        return {key: with_addresses(value, change) for key, value in tree.items()}
    if isinstance(tree, list):
        return [with_addresses(value, change) for value in tree]
    return change(tree) if isinstance(tree, str) and re.match(r"(?i)https?://\S+$", tree) else tree


def is_address(source: str) -> bool:
    return "://" in source


def check_address(address: str) -> str:
    parts = urlsplit(address)
    if parts.username is not None:  # The message leaves the address out, as logs keep messages.
        raise ValueError("an address holds a user name or password; use CUTLINE_HEADERS for those")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"'{address}' is not an http or https address")
    return address
