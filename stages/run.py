"""Run the stage whose plan file is named."""

import argparse
from pathlib import Path

from cutline.workspace.console import console
from cutline.workspace.run import run_stage

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path, help="a file in data/plan")
    with console():
        run_stage(parser.parse_args().plan)
