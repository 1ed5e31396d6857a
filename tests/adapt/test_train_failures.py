"""`cutline train` when it is killed, run twice, or runs out of disk."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cutline
from cutline.profiles.init import only_maker
from cutline.workspace.session import only_run
from tests.helpers import pairs, run, write
from tests.towers import landscape, write_landscapes

KILLED = """
import os, signal, sys, cutline
from cutline.profiles import init
setattr(init, sys.argv[1], lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
cutline.train("photos", "study", base=sys.argv[2])
"""


@pytest.mark.parametrize("step", ["create_repositories", "first_commit"])
@pytest.mark.parametrize("existed", [False, True])
def test_a_workspace_appears_whole_or_not_at_all(base, step, existed, monkeypatch):
    write_landscapes(Path("photos"), 4, 0, 0)
    if existed:
        write(Path("study/notes.txt"), "mine")
    assert subprocess.run([sys.executable, "-c", KILLED, step, base]).returncode == -9
    assert Path("study").exists() == existed

    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("cutline.training.train._run", stop)
    with pytest.raises(KeyboardInterrupt):
        cutline.train("photos", "study", base=base)
    assert "ingest-photos" in cutline.check("study").stale
    assert "params.yaml" in run("git", "ls-tree", "--name-only", "HEAD", cwd="study").stdout
    assert not list(Path().glob(".*"))
    assert not existed or Path("study/notes.txt").read_text() == "mine"


def test_a_second_run_is_refused_before_it_changes_anything(base, monkeypatch):
    photos = write_landscapes(Path("photos").absolute(), 4, 0, 0)
    command = "cutline", "train", photos, "--base", base, "--out"
    with only_maker(Path("study")):
        assert "another cutline is running" in run(*command, "study", ok=False).stderr
    assert not Path("study").exists()
    cutline.init("study", profile="custom", data=photos)
    monkeypatch.chdir("study")
    params = Path("params.yaml").read_bytes()
    with only_run():
        assert "is running in this workspace" in run(*command, ".", ok=False).stderr
    assert Path("params.yaml").read_bytes() == params


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=30m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("only root can mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_named_and_the_last_artifacts_are_back(base, small_disk):
    photos = write_landscapes(Path("photos"), 4, 0, 0)
    done = cutline.train(photos, small_disk / "study", base=base)
    before = pairs(done.corpus)
    with (photos / "captions.csv").open("a") as table:
        for number in range(100, 200):
            write(photos / f"{number}.jpg", landscape("blue", "green", number, (640, 480)))
            table.write(f"{number}.jpg,The sky is blue.,train\n")
    for spare in (300_000, 0):
        (small_disk / "filler").unlink(missing_ok=True)
        write(small_disk / "filler", bytes(shutil.disk_usage(small_disk).free - spare))
        with pytest.raises(cutline.CutlineError, match="the disk is full"):
            cutline.train(photos, small_disk / "study", base=base)
        assert pairs(done.corpus) == before and cutline.load(done.model)
    (small_disk / "filler").unlink()
    cutline.train(photos, small_disk / "study", base=base, fit=False)
    assert len(pairs(done.corpus)) == 104
