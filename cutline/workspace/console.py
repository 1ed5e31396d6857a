"""What the command line and the stages share: logs and errors go to standard error."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cutline.core.errors import CutlineError, FetchError, explaining_full_disk, visible
from cutline.workspace.stage_events import report_event


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + visible(
            record.getMessage()
        )


@contextmanager
def console() -> Iterator[None]:
    """Log to standard error, and end on a user's mistake with one message and no traceback."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("cutline")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    try:
        with explaining_full_disk():
            yield
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None  # 128 + SIGPIPE, as shells report it
    except (CutlineError, OSError) as error:
        if isinstance(error, FetchError):
            report_event(fetch_failed=True)
        raise SystemExit(visible(f"error: {error}")) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None  # 128 + SIGINT
