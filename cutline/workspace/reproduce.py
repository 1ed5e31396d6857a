"""The process in which DVC brings one stage up to date, while others run beside it."""

import _thread
import argparse
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo, lock_repo
from dvc.stage.exceptions import StageCmdFailedError

from cutline.core.errors import CutlineError, explaining_full_disk
from cutline.core.stage import PLANS
from cutline.core.state import STATE, State
from cutline.workspace import remote
from cutline.workspace.console import console
from cutline.workspace.plan import read_plan
from cutline.workspace.previous_outputs import restored_on_failure
from cutline.workspace.processes import stop_descendants, when_abandoned
from cutline.workspace.stage_events import report_event

log = logging.getLogger("cutline")


def reproduce(name: str, *, refresh: bool, share: bool) -> None:
    """Bring one stage up to date with DVC.

    Args:
        refresh: Run a crawl again even if it is up to date, adding to what it fetched before.
        share: Pull the stage's outputs from the remote first, and push them afterwards.
    """
    with Repo(".", _wait_for_lock=True) as repo:
        repo.scm_context.quiet = True  # or every task's log ends in advice on `git add`
        if share:
            with _tolerated():
                remote.pull(repo, _stage(repo, name))
        if refresh:
            # First what the last crawl gave, if DVC has it, so that this one can add to it.
            _restore(repo, name)
            read_plan(PLANS / f"{name}.json")[1].recover(State(STATE / name))
        with restored_on_failure([Path(out.def_path) for out in _stage(repo, name).outs]):
            done = repo.reproduce(name, single_item=True, force=refresh)
        if share:
            with _tolerated():
                remote.push(repo, done or [_stage(repo, name)])


def _stage(repo: Any, name: str) -> Any:
    with lock_repo(repo):  # another stage may be writing dvc.lock
        return repo.stage.get_target(name)


def _restore(repo: Any, name: str) -> None:
    """Restore a stage's missing outputs from DVC's run cache, if they are there."""
    from dvc.stage.cache import RunCacheNotFoundError

    with lock_repo(repo):
        stage = repo.stage.get_target(name)
        try:
            if not all(out.exists for out in stage.outs):
                repo.stage_cache.restore(stage)
        except RunCacheNotFoundError:
            log.info("there is no earlier crawl to add to")


@contextmanager
def _tolerated() -> Iterator[None]:
    """Report a failure of the remote as a warning, so that the stage carries on."""
    try:
        yield
    except remote.RemoteError as error:
        log.warning("%s", error)
        report_event(remote_trouble=str(error))


def _stop() -> None:
    """Kill the stage's command, so that DVC finishes any write, releases its locks and ends."""
    for second in range(20):
        stop_descendants()
        time.sleep(1)
        # DVC gets about 5 seconds to end by itself, then an interrupt, and 20 in all.
        if second == 4:
            _thread.interrupt_main()
    os._exit(130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage")
    parser.add_argument("--refresh", action="store_true")
    parser.add_argument("--share", action="store_true")
    parser.add_argument("--quiet", action="store_true", help="log only DVC's warnings")
    given = parser.parse_args()
    if given.quiet:
        logging.getLogger("dvc").setLevel(logging.WARNING)
    when_abandoned(_stop, pass_on=False)
    with console():
        try:
            with explaining_full_disk():
                reproduce(given.stage, refresh=given.refresh, share=given.share)
        except DvcException as error:
            if isinstance(error.__cause__, StageCmdFailedError):  # it has given its own message
                sys.exit(1)
            raise CutlineError(f"{given.stage}: {error.__cause__ or error}") from None


if __name__ == "__main__":
    main()
