"""The workspace's git and DVC repositories."""

import logging
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from cutline.core.errors import CutlineError

log = logging.getLogger(__name__)

LOCK = Path("dvc.lock")
GIT_IGNORED = (
    "/data/",
    "/input",
    "/.lib",
    "/.links/",
    "/.keys/",
    "/.state/",
    "/dvc_plots/",
    "__pycache__/",
)
DVC_IGNORED = ("__pycache__", ".DS_Store")


def git(*arguments: str, required: bool = True) -> subprocess.CompletedProcess[bytes]:
    if not shutil.which("git"):
        raise CutlineError("git is not installed, and a workspace needs it")
    done = subprocess.run(["git", *arguments], capture_output=True, check=False)
    if required and done.returncode:
        raise CutlineError(f"git failed: {done.stderr.decode(errors='replace').strip()}")
    return done


def create_repositories() -> None:
    """Initialise git and DVC in the current folder, with their settings and ignore files."""
    from dvc.repo import Repo

    git("init", "--quiet")
    logging.getLogger("dvc.repo.init").setLevel(logging.WARNING)  # it logs to standard output
    with Repo.init(".") as repo, repo.config.edit() as config:
        config["core"].update(analytics="false", check_update="false")
        # Or each model would take its room twice, in the cache and in data/.
        config["cache"]["type"] = "hardlink,copy"
    for name, patterns in ((".gitignore", GIT_IGNORED), (".dvcignore", DVC_IGNORED)):
        with Path(name).open("a", encoding="utf-8", newline="\n") as file:
            file.write("\n" * bool(file.tell()) + "\n".join(patterns) + "\n")


def first_commit(paths: Sequence[str]) -> None:
    """Make the workspace's first commit, which `dvc exp run` needs."""
    known = git("var", "GIT_COMMITTER_IDENT", required=False).returncode == 0
    identity = [] if known else ["-c", "user.name=cutline", "-c", "user.email=cutline@localhost"]
    git("add", "--", *paths)
    done = git(*identity, "commit", "--quiet", "-m", "Start a cutline workspace", required=False)
    if done.returncode:
        log.warning("git could not commit the new files; commit them before `dvc exp run`")


def mend_lock() -> None:
    """Reset dvc.lock to its committed version, or delete it, if it is empty or truncated.

    A kill or a full disk can leave it so, which breaks DVC's commands.
    """
    if not LOCK.exists() or (LOCK.read_bytes().strip() and LOCK.read_bytes().endswith(b"\n")):
        return
    committed = git("show", f"HEAD:./{LOCK}", required=False)
    if committed.returncode == 0 and committed.stdout.strip():
        LOCK.write_bytes(committed.stdout)
    else:
        LOCK.unlink()
    log.warning("dvc.lock was cut short and is reset; DVC restores finished stages from its cache")
