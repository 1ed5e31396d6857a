"""How a stage's process starts."""

import hashlib
import shutil
from importlib import import_module
from pathlib import Path

from cutline.core.errors import CutlineError
from cutline.core.hub import pin, read_revisions
from cutline.core.state import FINISHED, STATE, State
from cutline.workspace.keys import require_keys
from cutline.workspace.launch import shared_among_ranks
from cutline.workspace.plan import read_plan
from cutline.workspace.repository import LOCK
from cutline.workspace.template import NO_OVERRIDE, is_override, override_of


def run_stage(path: Path) -> None:
    """Run the stage whose plan this is, alone or on the ranks that the environment asks for."""
    plan, stage = read_plan(path)
    state = State(STATE / stage.name, plan.code)
    _forget_finished(state, path)
    pin(read_revisions() | plan.revisions)
    try:
        if stage.needs == "network":
            require_keys(plan.job)
        with shared_among_ranks(stage.needs == "ranks"):
            if (own := override_of(stage.kind)) is None:
                stage.run(state)
            elif is_override(own):
                import_module(f"stages.{stage.kind}").run(stage, state)
            else:
                raise CutlineError(f"{own.as_posix()}: {NO_OVERRIDE}")
    except CutlineError as error:
        raise CutlineError(f"{stage.name}: {error}") from None


def _forget_finished(state: State, plan: Path) -> None:
    """If DVC has recorded this very plan, the stage is being forced, and has to start afresh."""
    if (finished := list(state.path.glob(f"run-*/{FINISHED}"))) and LOCK.exists():
        digest = hashlib.md5(plan.read_bytes(), usedforsecurity=False).hexdigest()
        for marker in finished if digest in LOCK.read_text("utf-8") else ():
            shutil.rmtree(marker.parent, ignore_errors=True)
