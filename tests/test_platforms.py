"""What other systems and other versions need, as far as this one can show it."""

import os
import re
import shutil
import ssl
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distributions
from pathlib import Path

import psutil
import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cutline.harvest.web.crawl import give_trust_roots
from tests.collection.plain import opened
from tests.helpers import REPOSITORY, photo, run, write
from tests.towers import write_landscapes


def test_a_stage_does_not_inherit_the_input_that_a_thread_waits_on():
    script = (
        "import subprocess, sys\n"
        "from cutline.workspace.processes import when_abandoned\n"
        "when_abandoned(print, pass_on=False)\n"
        "subprocess.run([sys.executable, '-c', 'import sys; print(repr(sys.stdin.read()))'])\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        assert parent.wait(120) == 0  # with its input still open
        assert parent.stdout.read().strip() == b"''"


@pytest.mark.parametrize("system", ["win32", "darwin"])
def test_a_crawl_has_trust_roots(monkeypatch, system):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment := {})
        patch.setattr(sys, "platform", system)
        give_trust_roots()
    roots = ssl.create_default_context(cafile=environment["SSL_CERT_FILE"])
    assert roots.cert_store_stats()["x509_ca"] > 50


def pins():
    lines = (REPOSITORY / "constraints.txt").read_text().split()
    return {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}


def test_each_lower_bound_is_the_minor_release_that_is_tested():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = map(Requirement, project["dependencies"] + extras["cpu"] + extras["render"])
    floors = {
        canonicalize_name(each.name): Version(bound.version).release[:2]
        for each in declared
        for bound in each.specifier
        if bound.operator == ">="
    }
    assert "onnxscript" in floors
    assert floors == {name: Version(pins()[name]).release[:2] for name in floors}


@pytest.mark.parametrize("python", ["3.11.0", "3.11.2", "3.12.0", "3.13.0"])
def test_every_pin_installs_on(python):
    pinned = [d for d in distributions() if pins().get(canonicalize_name(d.name)) == d.version]
    needs = {each.name: each.metadata.get("Requires-Python") or "" for each in pinned}
    assert len(needs) > 100
    assert not [name for name, versions in needs.items() if python not in SpecifierSet(versions)]


def test_no_code_needs_a_call_that_some_builds_of_python_lack():
    sources = [file for top in ("cutline", "pipeline") for file in (REPOSITORY / top).rglob("*.py")]
    optional = re.compile(r"os\.(pidfd_open|memfd_create|copy_file_range|splice|eventfd|getrandom)")
    assert not [file for file in sources if optional.search(file.read_text("utf-8"))]


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_works_in_a_folder_with_a_space_and_removes_nothing_beside_it(tmp_path):
    checkout, neighbour = tmp_path / "My Projects/cutline", write(tmp_path / "My/notes.txt", "keep")
    venv.create(checkout / ".venv", symlinks=True)
    shutil.copy(REPOSITORY / "Makefile", checkout)
    for name in ("pyproject.toml", "constraints.txt", ".venv/installed-cpu"):
        write(checkout / name, "")
    micromamba = """#!/bin/sh
        while [ "$1" != --prefix ]; do shift; done
        [ "$3" = --channel ] && mkdir -p "$2/site-packages/en_core_web_sm"
    """
    write(checkout / ".venv/bin/micromamba", micromamba).chmod(0o755)
    path = f"{checkout / '.venv/bin'}{os.pathsep}{os.environ['PATH']}"
    run("make", "spacy-model", "seaweedfs", cwd=checkout, PATH=path)
    run(checkout / ".venv/bin/python", "-c", "import en_core_web_sm")
    assert (checkout / ".venv/seaweedfs").is_dir()
    assert list(neighbour.parent.iterdir()) == [neighbour]


def test_no_folder_is_moved_while_a_file_in_it_is_open(tmp_path, monkeypatch):
    """Windows refuses that."""
    rename, moved = Path.rename, []

    def as_on_windows(folder, target):
        held = [each.path for each in psutil.Process().open_files()]
        moved.append([file for file in held if Path(file).is_relative_to(folder)])
        return rename(folder, target)

    monkeypatch.setattr(Path, "rename", as_on_windows)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    photos = write_landscapes(tmp_path / "photos", 3, 0, 0)
    served = opened(photos)
    write(photos / "new.jpg", photo())
    assert (len(served), len(opened(photos))) == (3, 4)
    served.refresh()
    assert moved and not any(moved)
