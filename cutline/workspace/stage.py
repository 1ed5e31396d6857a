"""How a stage's process starts."""

import hashlib
import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cutline.config.jobs import AnyJob, Plan
from cutline.config.params import load_params
from cutline.errors import CutlineError
from cutline.revisions import pin, read_revisions
from cutline.sources.masking import masked, with_addresses
from cutline.training.session import FINISHED
from cutline.workspace.console import console
from cutline.workspace.paths import require_paths
from cutline.workspace.repository import LOCK
from cutline.workspace.running.launch import shared_among_ranks

PARAMS = Path("params.yaml")
STATE = Path(".state")


@contextmanager
def planned(kind: type[AnyJob], *, on_ranks: bool = False) -> Iterator[Plan[AnyJob]]:
    """Yield the plan named on the command line.

    params.yaml is checked too, as `dvc repro -s` skips `plan`, but only addresses come from it.
    A stage that can run `on_ranks` starts them if the environment asks, and then only waits.
    """
    with console():
        require_paths(params := load_params(PARAMS).params)
        whole: dict[str, str] = {}  # each address, by its masked form
        with_addresses(params.model_dump(), lambda each: whole.setdefault(masked(each), each))
        if len(sys.argv) != 2:
            raise CutlineError("a stage takes one plan file; run it with `dvc repro STAGE`")
        path = Path(sys.argv[1])
        try:
            stored = with_addresses(json.loads(path.read_bytes()), lambda a: whole.get(a, a))
            plan = Plan[kind].model_validate_json(json.dumps(stored))  # type: ignore[valid-type]
        except (OSError, ValueError):
            raise CutlineError(f"{path}: is missing or out of date; run `cutline check`") from None
        _forget_finished(plan.stage, path)
        pin(read_revisions() | plan.revisions)
        try:
            with shared_among_ranks(on_ranks):
                yield plan
        except CutlineError as error:
            raise CutlineError(f"{plan.stage}: {error}") from None


def _forget_finished(stage: str, plan: Path) -> None:
    """If DVC has recorded this very plan, the stage is being forced, and has to start afresh."""
    if (finished := list((STATE / stage).glob(f"run-*/{FINISHED}"))) and LOCK.exists():
        digest = hashlib.md5(plan.read_bytes(), usedforsecurity=False).hexdigest()
        for marker in finished if digest in LOCK.read_text("utf-8") else ():
            shutil.rmtree(marker.parent, ignore_errors=True)
