"""The errors that a user can put right."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class CutlineError(Exception):
    """A mistake in the user's files or settings. The message names the place and the fix."""


def visible(text: str) -> str:
    """With the characters that would steer a terminal spelt out, as in \\x1b."""
    steering = r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(steering, lambda found: found[0].encode("unicode_escape").decode(), text)


def listing(names: Iterable[object], limit: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    items = [str(name) for name in names]
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def suggest(word: str, known: Iterable[str]) -> str:
    """Say what was probably meant by `word` or, failing that, what there is."""
    names = list(known)
    if close := difflib.get_close_matches(word, names, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from: {listing(names, 30)}" if names else "none is defined"


@contextmanager
def fetching(what: str, remedy: str = "give a folder that holds it") -> Iterator[None]:
    """Make one message of the many kinds of error that the model hub's clients raise."""
    try:
        yield
    except CutlineError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise CutlineError(
            f"{what} could not be fetched ({reason}); check the name and the network, or {remedy}"
        ) from None


@contextmanager
def blamed_on(key: str) -> Iterator[None]:
    try:
        yield
    except CutlineError as error:
        raise CutlineError(f"params.yaml: {key}: {error}") from None
