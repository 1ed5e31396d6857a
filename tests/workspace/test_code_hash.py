import importlib
import logging
import pkgutil
import shutil
import sys

import pytest

import cutline
from cutline.core.stage import Stage
from cutline.core.state import STATE, State
from cutline.workspace import code_hash
from cutline.workspace.links import LIBRARY
from cutline.workspace.plan import blueprint, read_plan
from tests.helpers import REPOSITORY, write, write_params
from tests.ranks.test_ranks import EVERYTHING
from tests.vl_helpers import run_stages

TRAINED = {"adapt", "causality", "finetune", "pretrain_backbone", "pretrain_vl", "probe_sgd"}


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Change a copy of the library, and return the kinds of stage whose hashes that changes."""
    monkeypatch.chdir(REPOSITORY)
    stages = {kind: stage.model_construct(sections=[]) for kind, stage in Stage.KINDS.items()}
    stages["report"] = blueprint().stages[-1]
    library = shutil.copytree(LIBRARY, tmp_path / "cutline")

    def hashes():
        return {kind: code_hash.code_hash(stage) for kind, stage in stages.items()}

    before = hashes()
    monkeypatch.setattr(code_hash, "LIBRARY", library)

    def changed(pattern, old, new):
        files = [file for file in library.glob(pattern) if old in file.read_text("utf-8")]
        assert files
        for file in files:
            write(file, file.read_text("utf-8").replace(old, new))
        return {kind for kind, own in hashes().items() if own != before[kind]}

    return changed


@pytest.mark.parametrize(
    ("pattern", "old", "new", "expected"),
    [
        ("**/*.py", "\n", "\r\n", set()),  # as git checks them out on Windows
        ("**/*.py", "\ndef ", "\n# A comment.\ndef ", set()),
        ("**/*.py", '."""', ' and more."""', set()),
        ("backbones/settings.py", "200_000", "100_000", set()),  # the plan has the value
        ("backbones/settings.py", "// 64", "// 32", {"pretrain_backbone"}),
        ("report/page.css", "body", "html", {"report"}),
        ("vl/report/examples.html", "Query", "Asked", {"report"}),
        ("learn/loop.py", "progress.step += 1", "progress.step += 2", TRAINED),
        ("vl/tasks/event_order.py", "argmax", "argmin", {"finetune", "linear_baselines"}),
        ("dynamics/stages.py", "mine_artifact(self", "mine_artifact(0, self", {"mine"}),
    ],
)
def test_an_edit_reaches_only_the_stages_that_run_it(edit, pattern, old, new, expected):
    assert edit(pattern, old, new) == expected


def test_a_bare_statement_counts_for_whatever_uses_its_module(edit):
    assert "ingest" in edit("pictures/decode.py", "MAX_IMAGE_PIXELS = None", "MAX_IMAGE_PIXELS = 9")


def test_the_hash_covers_every_function_that_a_stage_calls(tmp_path, monkeypatch):
    cutline.init(tmp_path / "w")
    write_params(tmp_path / "w", EVERYTHING | {"report": {"umap_points": 0, "examples": 1}})
    missed, seen = {}, set()

    def traced(plan):
        stage, called = read_plan(plan)[1], set()

        def note(frame, *_):
            if frame.f_globals.get("__name__", "").startswith("cutline."):
                called.add((frame.f_globals["__name__"], frame.f_code.co_qualname.split(".")[0]))

        sys.settrace(note)
        try:
            stage.run(State(STATE / stage.name))
        finally:
            sys.settrace(None)
        seen.add(stage.kind)
        missed[stage.kind] = {
            (module, name)
            for module, name in called - set(code_hash.reached(stage))
            if module not in code_hash._UNHASHED
            and name.isidentifier()
            and name != "__create_fn__"  # what a dataclass generates
        }

    monkeypatch.setattr(logging.Logger, "handle", lambda *_: None)  # the console is no stage's code
    for module in pkgutil.walk_packages([str(LIBRARY)], "cutline."):  # so that no import is traced
        importlib.import_module(module.name)
    monkeypatch.setattr("tests.vl_helpers.run_stage", traced)
    run_stages(tmp_path / "w")
    assert len(seen) > 20 and not any(missed.values()), missed
