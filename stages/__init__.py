"""One thin module a stage: read the plan, call the library, write."""

import sys
from importlib.util import find_spec

if not all(map(find_spec, ("cutline", "dvclive", "timm"))):
    sys.exit(
        f"error: DVC ran this stage with {sys.executable}, where cutline is not installed; "
        "activate cutline's environment and try again"
    )
