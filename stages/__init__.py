"""The entry points that dvc.yaml names: `plan`, and `run` for every other stage.

To change what a kind of stage does in this workspace, add KIND.py here, such as probe.py, with a
function `run(stage, state)`. It is called in place of `stage.run(state)`.
"""

import sys
from importlib.util import find_spec

if not all(map(find_spec, ("cutline", "dvclive", "timm"))):
    sys.exit(
        f"error: DVC ran this stage with {sys.executable}, where cutline is not installed; "
        "activate cutline's environment and try again"
    )
