"""How cutline behaves toward other people's servers."""

import os
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from importlib.metadata import version

from cutline.core.errors import CutlineError

AGENT = "cutline"


def contact() -> str:
    """Return the user's contact details for the User-Agent, from CUTLINE_CONTACT, or ""."""
    text = os.environ.get("CUTLINE_CONTACT", "").strip()
    if not (text.isascii() and text.isprintable()):
        raise CutlineError("CUTLINE_CONTACT: should be one line of ASCII, such as an email address")
    return text


def user_agent() -> str:
    return f"{AGENT}/{version('cutline')}" + (f" ({contact()})" if contact() else "")


def retry_after(header: str) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    if header.strip().isdecimal():
        return float(header)
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return None
