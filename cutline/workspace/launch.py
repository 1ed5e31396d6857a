"""Start a stage again under torchrun, on as many processes and machines as the environment says."""

import logging
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cutline.core.errors import CutlineError
from cutline.core.machine import Machine, limited_to
from cutline.workspace.processes import stop_descendants, when_abandoned

# A command line is public on its machine, so only these go to the others, and no credentials.
_PASSED_ON = (
    "CUTLINE_DEVICE",
    "CUTLINE_COMPILE",
    "CUTLINE_DECODE_ON_DEVICE",
    "CUTLINE_WORKERS",
    "CUTLINE_MICRO_BATCH",
    "CUTLINE_CHECKPOINT_SECONDS",
    "GLOO_SOCKET_IFNAME",
    "NCCL_SOCKET_IFNAME",
    "HF_HOME",
    "HF_HUB_OFFLINE",
    "PYTHONPATH",
)


@contextmanager
def shared_among_ranks(can_share: bool) -> Iterator[None]:
    """Run the block in one process or, if `can_share` and they are configured, on several ranks.

    A rank is one process of a distributed run. To use several, this process starts itself again
    under torchrun, waits, and exits without running the block.
    """
    machine = Machine.from_environment()
    if can_share and "TORCHELASTIC_RUN_ID" in os.environ:
        from cutline.core import ranks

        if "CUTLINE_LAUNCHED" in os.environ:  # torchrun passes on its standard input
            when_abandoned(lambda: os._exit(1))
        with ranks.joined(machine.device):
            if not ranks.is_first():
                logging.getLogger("cutline").setLevel(logging.ERROR)
            yield
    elif can_share and (machine.ranks > 1 or len(machine.hosts) > 1):
        _launch(machine)
        raise SystemExit(0)
    else:
        yield


def commands(machine: Machine, module: str, plan: str, port: int) -> list[list[str]]:
    """Build the launch command of each host.

    All have the workspace and Python at the same paths.
    """
    hosts = machine.hosts or ("127.0.0.1",)
    passed = [f"{name}={os.environ[name]}" for name in _PASSED_ON if name in os.environ]
    all_commands = []
    for number, host in enumerate(hosts):
        command = [
            *(sys.executable, "-m", __name__),
            *(f"--nproc-per-node={machine.ranks}", f"--nnodes={len(hosts)}"),
            *(f"--node-rank={number}", f"--master-addr={hosts[0]}", f"--master-port={port}"),
            *("--module", module, plan),
        ]
        # The first host is this machine. The others are reached through the remote shell.
        if number:
            shell = [word.replace("{host}", host) for word in shlex.split(machine.remote_shell)]
            line = shlex.join(["env", *passed, *command])
            command = [*shell, f"cd {shlex.quote(str(Path.cwd()))} && exec {line}"]
        all_commands.append(command)
    return all_commands


def _launch(machine: Machine) -> None:
    """Start a torchrun agent on each host and wait for them. If one fails, stop them all."""
    spec = sys.modules["__main__"].__spec__
    if spec is None:
        raise CutlineError("to run on several ranks, a stage has to start with `python -m`")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with ExitStack() as stack:  # which closes each one's input, and waits for it
        agents = [
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
            for command in commands(machine, spec.name, sys.argv[1], port)
        ]
        while set(codes := [agent.poll() for agent in agents]) != {0}:
            if failed := [number for number, code in enumerate(codes) if code]:
                where = f" on {machine.hosts[failed[0]]}" if machine.hosts else ""
                raise CutlineError(
                    f"a rank{where} failed or was killed, so all have stopped; "
                    "the next run goes on from the last checkpoint"
                )
            time.sleep(0.1)


def _agent() -> None:
    """Run torchrun on this host, with its cores divided among the ranks, and short errors."""
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.run import parse_args, run

    def stop() -> None:
        stop_descendants()
        os._exit(1)

    when_abandoned(stop)
    arguments = parse_args(sys.argv[1:])
    cores = max(1, Machine.from_environment().cores // int(arguments.nproc_per_node))
    os.environ.update(limited_to(cores), CUTLINE_LAUNCHED="1")
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    try:
        run(arguments)
    except ChildFailedError as error:
        number, failure = error.get_first_failure()
        if failure.exitcode < 0:
            print(f"rank {number} got {signal.Signals(-failure.exitcode).name}", file=sys.stderr)
        sys.exit(1)
    except SignalException:
        sys.exit(130)


if __name__ == "__main__":
    _agent()
