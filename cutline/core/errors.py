"""The errors that a user can put right."""

import difflib
import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager


class CutlineError(Exception):
    """A mistake in the user's files or settings. The message names the place and the fix."""


class FetchError(CutlineError):
    """A model could not be downloaded, so another try may succeed."""


def visible(text: str) -> str:
    """Escape the control characters that could steer a terminal or reorder text."""
    steering = r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(steering, lambda match: match[0].encode("unicode_escape").decode(), text)


def listing(names: Iterable[object], limit: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    items = [str(name) for name in names]
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in "1 picture" or "1,200 pictures"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def suggest(word: str, known: Iterable[str]) -> str:
    """Say what was probably meant by `word` or, failing that, what there is."""
    names = list(known)
    if close := difflib.get_close_matches(word, names, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from: {listing(names, 30)}" if names else "none is defined"


@contextmanager
def fetching(what: str, remedy: str = "give a folder that holds it") -> Iterator[None]:
    """Turn any error of a model download into a `FetchError` that names `what` and a remedy."""
    try:
        yield
    except CutlineError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise FetchError(
            f"{what} could not be fetched ({reason}); check the name and the network, or {remedy}"
        ) from None


@contextmanager
def prefixing_errors(prefix: str) -> Iterator[None]:
    """Put a prefix before the message of any `CutlineError`, which keeps its type."""
    try:
        yield
    except CutlineError as error:
        error.args = (f"{prefix}: {error}",)
        raise


def blamed_on(key: str) -> AbstractContextManager[None]:
    """Name a key of params.yaml in the message of any `CutlineError`."""
    return prefixing_errors(f"params.yaml: {key}")


@contextmanager
def explaining_full_disk() -> Iterator[None]:
    """Turn any library's error about a full disk into one `CutlineError`."""
    try:
        yield
    except Exception as error:
        if not _is_full_disk(error):
            raise
        raise CutlineError(
            "the disk is full; free some space, and the same command goes on from here"
        ) from None


def _is_full_disk(error: BaseException | None) -> bool:
    """Tell whether an error, or one that caused it, means a full disk or an exceeded quota.

    The message is searched, as libraries in Rust or C++ keep the system's words but not its errno.
    """
    if error is None:
        return False
    if getattr(error, "sqlite_errorname", None) == "SQLITE_FULL":
        return True
    if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
        return True
    return _is_full_disk(error.__cause__ or error.__context__)
