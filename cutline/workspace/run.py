"""How a stage's process starts."""

import hashlib
import shutil
from importlib import import_module
from pathlib import Path

from cutline.core.errors import CutlineError, prefixing_errors
from cutline.core.hub import pin, read_revisions
from cutline.core.state import FINISHED, STATE, State
from cutline.workspace.keys import require_keys
from cutline.workspace.launch import shared_among_ranks
from cutline.workspace.plan import read_plan
from cutline.workspace.repository import LOCK
from cutline.workspace.stage_events import report_event
from cutline.workspace.template import NO_OVERRIDE, is_override, override_of


def run_stage(path: Path) -> None:
    """Run the stage whose plan this is, alone or on the ranks that the environment asks for."""
    report_event(ran=True)
    plan, stage = read_plan(path)
    state = State(STATE / stage.name, plan.code)
    _forget_finished(state, path)
    pin(read_revisions() | plan.revisions)
    with prefixing_errors(stage.name):
        if stage.needs == "network":
            require_keys(plan.job)
        with shared_among_ranks(stage.needs == "ranks"):
            if (override := override_of(stage.kind)) is None:
                stage.run(state)
            elif is_override(override):
                import_module(f"stages.{stage.kind}").run(stage, state)
            else:
                raise CutlineError(f"{override.as_posix()}: {NO_OVERRIDE}")


def _forget_finished(state: State, plan: Path) -> None:
    """Delete a finished run's state if DVC has recorded this plan, as the stage is being forced."""
    if (finished := list(state.path.glob(f"run-*/{FINISHED}"))) and LOCK.exists():
        digest = hashlib.md5(plan.read_bytes(), usedforsecurity=False).hexdigest()
        for marker in finished if digest in LOCK.read_text("utf-8") else ():
            shutil.rmtree(marker.parent, ignore_errors=True)
