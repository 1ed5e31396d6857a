import pytest

import cutline
from tests.colours import custom_workspace
from tests.helpers import edit_params, run
from tests.vl_helpers import run_stages


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def test_disk_is_estimated_from_a_sample_and_nothing_is_left_behind(tmp_path):
    workspace = custom_workspace(tmp_path, 200)
    edit_params(
        workspace,
        {"backbones": {"linear": {"enabled": False}}, "tasks": {"retrieval": {"enabled": False}}},
    )
    found = {each.stage: each for each in cutline.estimate(workspace)}
    assert list(found) == [
        *("ingest-photos", "embed-photos-minilm", "views-model", "pretrain_backbone-model")
    ]
    assert not list(workspace.glob(".state/*")) and not (workspace / "data/corpora").exists()
    assert found["views-model"].memory > found["ingest-photos"].memory > 0

    outs = {stage.name: workspace / stage.out for stage in run_stages(workspace, "pretrain")}
    for name, copies in (("ingest-photos", 2), ("embed-photos-minilm", 3), ("views-model", 2)):
        assert found[name].disk == pytest.approx(copies * size(outs[name]), rel=0.3)
    assert found["pretrain_backbone-model"].disk > 2 * size(outs["pretrain_backbone-model"])


def test_check_says_what_it_could_not_estimate(tmp_path):
    cutline.init(tmp_path / "demo")  # whose pictures are not drawn yet
    assert (
        "Not estimated: demo, " in run("cutline", "check", "--time", cwd=tmp_path / "demo").stdout
    )


def test_the_profile_custom_needs_data(tmp_path):
    with pytest.raises(cutline.CutlineError, match="needs the folder of your captioned pictures"):
        cutline.init(tmp_path / "w", profile="custom")
