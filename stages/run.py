"""Run the stage whose plan file is named."""

import argparse
import sys
from pathlib import Path

from cutline.workspace.hand_over import hand_over

if __name__ == "__main__":
    hand_over("stages.run", sys.argv[1:])  # before the slow imports

    from cutline.workspace.console import console
    from cutline.workspace.run import run_stage

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path, help="a file in data/plan")
    with console():
        run_stage(parser.parse_args().plan)
