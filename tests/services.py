"""Real Prefect and S3 servers on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.helpers import environment, write

KEY, SECRET = "cutline-test", "s3cret-0123456789abcdef"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def until(condition, seconds=180):
    """Its first true value."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with suppress(httpx.TransportError):
            if found := condition():
                return found
        time.sleep(0.1)
    pytest.fail(f"waited in vain for {condition}")


@contextmanager
def background(*command, log, cwd=None, **extra):
    with log.open("w") as file:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=cwd,
            env=environment(**extra),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Prefect:
    """Asks the server what its UI would show."""

    def __init__(self, url, home):
        self.url = url
        self.env = {"PREFECT_API_URL": url, "PREFECT_HOME": str(home), "DO_NOT_TRACK": "1"}

    def post(self, path, **body):
        return httpx.post(f"{self.url}/{path}", json=body, timeout=60).raise_for_status().json()

    def last_run(self):
        started = {"start_time": {"is_null_": False}}
        return self.post("flow_runs/filter", sort="START_TIME_DESC", limit=1, flow_runs=started)[0]

    def of(self, what, run):
        """Its task_runs, logs or artifacts."""
        if what == "logs":
            return self.post("logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return self.post(f"{what}/filter", flow_runs={"id": {"any_": [run["id"]]}})

    def tasks(self, run, count):
        """By name, once the server has taken in how each ended."""

        def ended():
            found = {task["name"]: task for task in self.of("task_runs", run)}
            going = any(task["state_name"] in ("Pending", "Running") for task in found.values())
            return len(found) == count and not going and found

        return until(ended, 60)


@contextmanager
def prefect_server(workspace):
    (port,) = free_ports(1)
    command = sys.executable, "-m", "pipeline", "--ui", "--port", port
    with background(*command, cwd=workspace, log=workspace / "server.log"):
        server = Prefect(f"http://127.0.0.1:{port}/api", workspace / "client")
        until(lambda: httpx.get(f"{server.url}/health").is_success)
        yield server


@contextmanager
def s3_server(folder):
    """Yields its address, and a file system on it."""
    import s3fs

    weed = shutil.which("weed") or shutil.which("weed", path=Path(sys.prefix, "seaweedfs/bin"))
    if not weed:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no weed; run `make seaweedfs`")
    keys = [{"accessKey": KEY, "secretKey": SECRET}]
    user = {"name": "team", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    config = write(folder / "s3.json", json.dumps({"identities": [user]}))
    names = [f"{p}.port{g}" for p in ("s3", "master", "volume", "filer") for g in ("", ".grpc")]
    ports = free_ports(len(names))
    options = [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    options += ["-ip=127.0.0.1", f"-dir={folder}", "-s3", f"-s3.config={config}"]
    options += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=256", "-volume.max=100"]
    url = f"http://127.0.0.1:{ports[0]}"
    with background(weed, "server", *options, cwd=folder, log=folder / "log"):
        until(lambda: httpx.get(url))
        yield (
            url,
            s3fs.S3FileSystem(key=KEY, secret=SECRET, endpoint_url=url, use_listings_cache=False),
        )


def installed(program):
    """The path of a Debian program that a test needs. CI must have it."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(
        f"no {program}; run `make test-tools`"
    )
