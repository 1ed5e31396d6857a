"""Prefect flows over the graph in dvc.yaml: `python -m pipeline`."""

import os
from pathlib import Path

import cutline  # noqa: F401  # It turns telemetry off, which has to precede Prefect's import.

HOME = Path(".state/prefect")

os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "120")
os.environ.setdefault("PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT", "false")
