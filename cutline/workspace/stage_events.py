"""How the processes of a stage tell their session what has happened, apart from their logs."""

import json
import os
from pathlib import Path
from typing import Any

EVENTS_FILE = "CUTLINE_STAGE_EVENTS"  # the variable that names the file


def report_event(**facts: object) -> None:
    """Append facts to the session's file. Under a plain `dvc repro` there is none."""
    if file := os.environ.get(EVENTS_FILE):
        with Path(file).open("a", encoding="utf-8") as events:
            events.write(json.dumps(facts) + "\n")


def read_events(file: Path) -> dict[str, Any]:
    """Merge all the facts that were reported."""
    lines = file.read_text("utf-8").splitlines() if file.exists() else []
    return {name: value for line in lines for name, value in json.loads(line).items()}
