"""Validate params.yaml, and write one plan file for each stage."""

import argparse

from cutline.workspace.console import console
from cutline.workspace.plan import run_plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", required=True, help="the hash of the graph in dvc.yaml")
    with console():
        run_plan(parser.parse_args().graph)


if __name__ == "__main__":
    main()
