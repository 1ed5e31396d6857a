"""Run the workspace's stages as a Prefect flow. DVC decides which are stale."""

import argparse
from collections.abc import Callable

from cutline.core.errors import CutlineError
from cutline.workspace.console import console
from cutline.workspace.params import PARAMS, load_params
from pipeline import server


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"give a whole number, {least} or more")
        return int(text)

    return number


def parser() -> argparse.ArgumentParser:
    command_line = argparse.ArgumentParser(prog="python -m pipeline", description=__doc__)
    add = command_line.add_argument
    add("targets", nargs="*", metavar="TARGET", help="stages to run, with all that they need")
    add("-j", "--jobs", type=at_least(1), help="the most stages at once; default: cores, up to 4")
    add("--refresh", action="store_true", help="crawl the sites again, and add what is new")
    add("--retries", type=at_least(0), default=2, help="further tries of a network stage")
    add("--retry-seconds", type=at_least(0), default=20, help="the first wait, which then doubles")
    add("--ui", action="store_true", help="run nothing, but serve the Prefect UI on loopback")
    add("--port", type=at_least(1), default=4200, help="for --ui")
    add("--deploy", metavar="POOL", help="run nothing, but register this run for POOL's workers")
    add("--cron", help="for --deploy: a schedule in UTC, such as '0 3 * * 1'")
    add("--name", help="for --deploy: its name; default: the workspace folder's")
    return command_line


def main() -> None:
    given = vars(parser().parse_args())
    ui, port, pool, cron, name = map(given.pop, ("ui", "port", "deploy", "cron", "name"))
    with console():
        load_params(PARAMS)
        if (cron or name) and not pool:
            raise CutlineError("--cron and --name go with --deploy POOL")
        if ui:
            server.serve(port)
            return
        server.connect(lasting=bool(pool))
        # Only now, as Prefect reads its settings on import.
        from pipeline.deployment import deploy
        from pipeline.flow import run_here

        if pool:
            print(deploy(pool, name, cron, given))
        else:
            run_here(given)


if __name__ == "__main__":
    main()
