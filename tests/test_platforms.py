"""What other systems and other versions need, as far as this one can show it."""

import os
import ssl
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from cutline.harvest.web.crawl import give_trust_roots
from tests.helpers import REPOSITORY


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


@pytest.mark.parametrize("name", ["torch", "torchvision", "transformers", "timm"])
def test_the_floor_is_the_release_that_is_tested(name):
    declared = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = (REPOSITORY / "constraints.txt").read_text().splitlines()
    floor, tested = (
        Version(next(iter(Requirement(line).specifier)).version).release
        for lines in (declared, pins)
        for line in lines
        if line.startswith((f"{name}>", f"{name}="))
    )
    assert len(floor) > 1 and tested[: len(floor)] == floor
