"""Run one stage as a Prefect task, with its log, its progress and its metrics."""

import json
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx
from prefect import get_run_logger, task
from prefect.artifacts import (
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed, State

import cutline
from cutline.workspace.schedule import Slot
from cutline.workspace.session import Session, StageError
from cutline.workspace.status import Node

_STEP = re.compile(r"(?:step|picture|view|caption) (\d+)/(\d+) ")
_RAN = "Completed"


def stage_task(run: Session, node: Node, slot: Slot, retries: int, retry_seconds: int) -> Any:
    # Prefect keeps no result, so that only DVC can skip a stage.
    @task(name=node.name, task_run_name=node.name, cache_policy=NO_CACHE, persist_result=False)
    def bring_up_to_date() -> State[None]:
        try:
            ran = node.stale and _with_retries(run, node, slot, retries, retry_seconds)
        except StageError as error:
            return Failed(message=str(error), data=error)
        with suppress(httpx.HTTPError):  # the work is done, whatever becomes of the server
            _show_figures(node)
        return Completed(name=_RAN if ran else "Cached")

    return bring_up_to_date


def has_run(state: State[Any]) -> bool:
    return state.name == _RAN


def _with_retries(run: Session, node: Node, slot: Slot, retries: int, seconds: int) -> bool:
    """Prefect's own retries would sleep through a cancel."""
    log = _Log()
    for tried in range(retries):
        try:
            return run.run(node, slot, log.show)
        except StageError as error:
            if not error.may_pass:
                raise
        log.show(f"warning: trying again in {seconds * 2**tried} s ({tried + 1} of {retries})")
        run.stopped.wait(seconds * 2**tried)
    return run.run(node, slot, log.show)


class _Log:
    def __init__(self) -> None:
        self._logger, self._bar = get_run_logger(), list[UUID]()
        self._has_server = True

    def show(self, line: str) -> None:
        levels = {"warning": logging.WARNING, "error": logging.ERROR}
        self._logger.log(levels.get(line.partition(": ")[0], logging.INFO), "%s", line)
        if self._has_server and (step := _STEP.match(line)):
            try:
                self._advance(100 * int(step[1]) / int(step[2]))
            except httpx.HTTPError:  # the stage goes on, and further tries would hold up its output
                self._has_server = False

    def _advance(self, percent: float) -> None:
        if self._bar:
            update_progress_artifact(self._bar[0], percent)
        else:
            bar: Any = create_progress_artifact(percent, description="Progress")
            self._bar.append(bar)


def _show_figures(node: Node) -> None:
    if node.has_metrics and (file := Path(node.outs[0], "metrics.json")).exists():
        rows = [{"metric": k, "value": v} for k, v in json.loads(file.read_bytes()).items()]
        create_table_artifact(rows, description=f"Metrics of {node.name}")
    if node.name == "report":
        rows = [
            {"task": r.task, "model": r.model, "metric": r.metric, "value": round(r.value, 3)}
            | {"95% interval": f"{r.low:.3f} to {r.high:.3f}", "n": r.n}
            for r in cutline.results()
            if r.is_headline
        ]
        create_table_artifact(rows, key="results", description="Results")
