"""Which Prefect server records a run: a team's, this workspace's own, or a temporary one."""

import os
import sys

import httpx

from cutline.core.errors import CutlineError
from pipeline import HOME

_ADDRESS = HOME / "address"


def serve(port: int) -> None:
    """Become the workspace's own server. It also shows the runs that temporary ones recorded."""
    HOME.mkdir(parents=True, exist_ok=True)
    address = f"http://127.0.0.1:{port}/api"
    _ADDRESS.write_text(address, encoding="utf-8")
    os.environ.update(PREFECT_HOME=str(HOME.resolve()), PREFECT_API_URL=address)
    options = ["--host", "127.0.0.1", "--port", str(port)]
    os.execv(sys.executable, [sys.executable, "-m", "prefect", "server", "start", *options])


def connect(*, lasting: bool) -> None:
    """Set Prefect's environment. A deployment needs a server that is `lasting`."""
    if given := os.environ.get("PREFECT_API_URL"):
        if not _answers(given):
            raise CutlineError("PREFECT_API_URL: no server answers there; start it, or unset this")
        return
    HOME.mkdir(parents=True, exist_ok=True)
    os.environ["PREFECT_HOME"] = str(HOME.resolve())
    if _ADDRESS.exists() and _answers(address := _ADDRESS.read_text(encoding="utf-8")):
        os.environ["PREFECT_API_URL"] = address
    elif lasting:
        raise CutlineError("--deploy needs a server: set PREFECT_API_URL, or start one with --ui")
    else:
        os.environ["PREFECT_SERVER_EPHEMERAL_ENABLED"] = "true"
        # It would print a traceback for each write that its own end cuts short.
        os.environ.setdefault("PREFECT_SERVER_LOGGING_LEVEL", "CRITICAL")


def _answers(address: str) -> bool:
    """Prefect's own client would try for minutes. Keys and certificates are left to it."""
    try:
        httpx.get(f"{address.rstrip('/')}/health", timeout=10, verify=False)
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
    return True
