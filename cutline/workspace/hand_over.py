"""Have the fork server run this command, if there is one. This imports little, to start at once."""

import json
import os
import runpy
import socket
import sys
from contextlib import suppress

ADDRESS = "CUTLINE_FORK_SERVER"
is_forked = False  # this process is the server's child


def hand_over(module: str, arguments: list[str]) -> None:
    """Have the fork server run `python -m module` on this process's streams, and exit as it does.

    If there is no server, or this process is already its child, return without doing anything.
    """
    if is_forked or not (address := os.environ.get(ADDRESS)):
        return
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(address)
        except OSError:  # it is not ready yet
            return
        about = [module, arguments, dict(os.environ), sys.path, os.path.realpath(".")]
        socket.send_fds(server, [b"\0"], [0, 1, 2])
        server.sendall(json.dumps(about).encode() + b"\n")
        with suppress(OSError, ValueError):
            sys.exit(int(server.recv(16)))
    sys.exit("error: the process that ran this stage was killed")


def run_module(module: str, arguments: list[str]) -> None:
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    hand_over(sys.argv[1], sys.argv[2:])
    run_module(sys.argv[1], sys.argv[2:])
