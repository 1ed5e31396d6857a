"""Which plan files an edit changes, without running any stage."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import cutline
from cutline.workspace.dvc_yaml import document
from cutline.workspace.plan import blueprint
from tests.helpers import REPOSITORY, edit_params, repro, run, write, write_params, write_pictures


@pytest.fixture
def workspace(tmp_path):
    cutline.init(tmp_path / "w")
    return tmp_path / "w"


def plans(workspace):
    cutline.check(workspace)
    return {path.stem: path.read_text() for path in (workspace / "data/plan").iterdir()}


def test_the_committed_graph_is_current():
    with chdir(REPOSITORY):
        assert YAML(typ="safe").load(Path("dvc.yaml")) == document(blueprint().stages)[0]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"backbones": {"mlm": {"train": {"steps": 7}}}}, {"pretrain_backbone-mlm"}),
        ({"backbones": {"random": {"train": {"steps": 7}}}}, set()),
        ({"backbones": {"mlm": {"vocab_size": 99}}}, {"tokenize-mlm", "pretrain_backbone-mlm"}),
        ({"report": {"title": "new"}}, {"report"}),
        ({"corpora": {"scenes": {"quality": 90}}}, set()),  # the default, spelt out
    ],
)
def test_a_setting_reaches_only_its_own_stages(workspace, changes, expected):
    before, graph = plans(workspace), (workspace / "dvc.yaml").read_text()
    edit_params(workspace, changes)
    assert {name for name, text in plans(workspace).items() if text != before[name]} == expected
    assert (workspace / "dvc.yaml").read_text() == graph


def test_check_names_the_key(workspace, tmp_path):
    write_pictures(workspace / "mine", "a.jpg")
    write(workspace / "mine/odd.csv", "image,blurb\na.jpg,x")
    write(workspace / "mine/lost.csv", "image,caption\nb.jpg,x")
    write(workspace / "top.csv", "image,caption\nmine/a.jpg,x")
    write_pictures(workspace / "sets", "train/a/1.jpg", "train/b/2.jpg")
    write(workspace / "w.pth", "junk")
    (workspace / "nested").mkdir()
    (workspace / "nested/more").symlink_to(workspace / "mine")
    for params, expected in (
        ({"corpora": {"c": {"source": "gone.csv"}}}, "corpora.c.source: gone.csv does not exist"),
        ({"corpora": {"c": {"source": "input/x.csv"}}}, "cutline check --data PATH"),
        ({"corpora": {"c": {"source": "mine/odd.csv"}}}, "corpora.c: .*caption_column"),
        ({"corpora": {"c": {"source": "mine/lost.csv"}}}, "corpora.c: .*missing image"),
        ({"corpora": {"c": {"source": "top.csv"}}}, "corpora.c: .*name it in images"),
        ({"corpora": {"c": {"source": "nested"}}}, "corpora.c: nested/more is a link"),
        (
            {"backbones": {"b": {"architecture": "resnet81"}}},
            "backbones.b.architecture: .*resnet18",
        ),
        ({"backbones": {"b": {"weights": "gone.pth"}}}, "backbones.b.weights: gone.pth does not"),
        ({"backbones": {"b": {"weights": "w.pth"}}}, "backbones.b.weights: w.pth"),
        ({"backbones": {"b": {"weights": "timm/resnet18.a1_in1k"}}}, "weights: .*timm/resnet50"),
        (
            {"labelled": {"l": {"source": "sets"}}, "tasks": {"t": {"labelled": "l"}}},
            "labelled.l: has no picture in val or test",
        ),
        ({"backbones": {"b": {}, "B": {}}}, "two stages would be named"),
    ):
        write_params(workspace, params)
        with pytest.raises(cutline.CutlineError, match=f"(?s){expected}"):
            cutline.check(workspace)


def test_unedited_stages_are_refreshed_after_an_upgrade(workspace, tmp_path, monkeypatch, caplog):
    newer = shutil.copytree(REPOSITORY / "stages", tmp_path / "newer/stages")
    for name in ("plan.py", "run.py"):
        write(newer / name, (newer / name).read_text() + "# newer\n")
    write(workspace / "stages/plan.py", "# mine\n")
    monkeypatch.setattr("cutline.workspace.template.TEMPLATE", newer.parent)
    cutline.check(workspace)
    assert (workspace / "stages/run.py").read_text().endswith("# newer\n")
    assert (workspace / "stages/plan.py").read_text() == "# mine\n"
    assert "stages/plan.py has your edits" in caplog.text


def test_a_workspace_can_stand_in_for_a_kind_of_stage(workspace):
    write_params(workspace, {"demo": {"captioned": 20, "labelled": 24}})
    before = plans(workspace)
    own = "def run(stage, state):\n    stage.run(state)\n    (stage.out / 'mine').touch()\n"
    write(workspace / "stages/demo.py", own)
    assert {name for name, text in plans(workspace).items() if text != before[name]} == {"demo"}
    repro(workspace, "demo")
    assert (workspace / "data/demo/mine").exists() and (
        workspace / "data/demo/labelled.zip"
    ).exists()


def test_init_commits_its_files_and_overwrites_nothing(workspace, tmp_path):
    assert run("git", "status", "--porcelain", cwd=workspace).stdout == ""
    assert run("dvc", "config", "core.analytics", cwd=workspace).stdout.strip() == "false"
    with pytest.raises(cutline.CutlineError, match=r"already holds params\.yaml"):
        cutline.init(workspace)
    write(tmp_path / "project/.gitignore", "*.log")
    cutline.init(tmp_path / "project")
    assert (tmp_path / "project/.gitignore").read_text().startswith("*.log\n/data/")


def test_a_frozen_stage_stays_frozen_when_the_graph_changes(workspace):
    run("dvc", "freeze", "pretrain_backbone-mlm", cwd=workspace)
    edit_params(workspace, {"backbones": {"more": {"extends": "random"}}})
    cutline.check(workspace)
    stages = YAML(typ="safe").load(workspace / "dvc.yaml")["stages"]
    assert stages["pretrain_backbone-mlm"]["frozen"]
    assert "load_backbone-more" in stages
