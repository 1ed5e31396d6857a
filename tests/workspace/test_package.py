"""The wheel, installed away from the checkout, and an upgrade of it."""

import os
import re
import shlex
import sys
import sysconfig
import venv
import zipfile

import pytest

import cutline
from tests.helpers import REPOSITORY, edit_params, run, write
from tests.pipeline.flows import ran

SMALL = {
    "demo": dict.fromkeys(("captioned", "labelled", "magazine", "stories"), 40)
    | dict.fromkeys(("questions", "choices", "clips"), 20),
    "backbones": {"bicaption": {"train": {"steps": 4}}},
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs commands in a new environment, which borrows only the dependencies from this one."""
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=REPOSITORY)
    with zipfile.ZipFile(wheel := next(folder.glob("*.whl"))) as archive:
        assert {name.split("/")[0].split("-")[0] for name in archive.namelist()} == {"cutline"}
    venv.create(folder / "env", symlinks=True)
    python = folder / "env/bin/python"
    run(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel
    )
    (packages,) = folder.glob("env/lib/python*/site-packages")
    write(packages / "borrowed.pth", sysconfig.get_path("purelib"))
    path = os.pathsep.join([str(python.parent), sysconfig.get_path("scripts"), os.environ["PATH"]])

    def command(*words, cwd):
        return run(*words, cwd=cwd, PATH=path, PYTHONPATH="")

    command.library = packages / "cutline"
    return command


def test_a_wheel_makes_the_same_workspace_as_the_checkout(installed, tmp_path):
    installed("cutline", "init", "from_wheel", cwd=tmp_path)
    assert (tmp_path / "from_wheel/.lib").resolve() == installed.library
    cutline.init(tmp_path / "from_checkout")
    for folder in ("data/plan", "stages", "pipeline"):
        ours, theirs = (
            {path.name: path.read_text() for path in (tmp_path / name / folder).iterdir()}
            for name in ("from_wheel", "from_checkout")
        )
        assert ours == theirs != {}


def test_it_runs_the_demo_and_keeps_training_through_an_upgrade(installed, tmp_path):
    def here(*words):
        return installed(*words, cwd=tmp_path / "w")

    installed("cutline", "init", "w", cwd=tmp_path)
    edit_params(tmp_path / "w", SMALL)
    here("dvc", "repro", "ingest-scenes")
    trainings = ["pretrain_backbone-mlm", "pretrain_backbone-tokens"]
    done = here("python", "-m", "pipeline", *trainings)
    assert ran(done) >= set(trainings) and "ingest-scenes" not in ran(done)
    assert "To keep it" not in here("cutline", "check").stdout

    for name in ("learn/loop.py", "corpus/ingest.py"):
        write(file := installed.library / name, file.read_text("utf-8") + "assert True\n")
    settings = installed.library / "backbones/settings.py"
    text = settings.read_text("utf-8")
    assert "    clip:" in text
    write(settings, text.replace("    clip:", "    added: int = 0\n    clip:"))
    edit_params(tmp_path / "w", {"backbones": {"mlm": {"head": {"mask_share": 0.3}}}})
    said = here("cutline", "check").stdout.partition("only because the code has changed:")[2]
    assert re.findall(r"(?m)^  (\S+)$", said) == ["pretrain_backbone-tokens"]  # mlm's own changed
    here(*shlex.split(said.splitlines()[-1]))
    running = re.findall("Running stage '(.*)'", here("dvc", "repro", *trainings).stdout)
    assert running == ["plan", "pretrain_backbone-mlm"]
