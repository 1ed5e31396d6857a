import logging
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings

from tests.colours import custom_workspace, write_colours
from tests.helpers import REPOSITORY, edit_params, tiny
from tests.server import serving

# Test processes run side by side, and more threads than cores slow torch many times over.
if os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["OMP_NUM_THREADS"] = "1"
os.environ.update(CUTLINE_DEVICE="cpu")
# Tests share the hub's cache with the user, and nothing that cutline keeps.
_HOME = TemporaryDirectory(ignore_cleanup_errors=True)
_CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("HF_HOME", str(_CACHES / "huggingface"))
os.environ.update(XDG_CACHE_HOME=f"{_HOME.name}/cache", XDG_DATA_HOME=f"{_HOME.name}/data")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _logs_reach_pytest():
    yield
    logger = logging.getLogger("cutline")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("CUTLINE_DATA", REPOSITORY / "../shared/data")).resolve()
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set CUTLINE_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A folder with a little demo data in raw/, ingested as corpus/ and labelled/."""
    import cutline
    from cutline.corpus.ingest import ingest_labelled
    from cutline.corpus.settings import LabelledSettings
    from cutline.demo.generate import generate
    from cutline.demo.settings import DemoSettings

    folder = tmp_path_factory.mktemp("scenes")
    generate(DemoSettings(captioned=40, labelled=96), folder / "raw")
    cutline.ingest(folder / "raw/captioned", folder / "corpus", val_share=0.2, test_share=0.1)
    ingest_labelled(
        LabelledSettings(source=[str(folder / "raw/labelled.zip")]), folder / "labelled"
    )
    return folder


@pytest.fixture(scope="session")
def pretrain_into(scenes):
    """Pretrain on the scenes into FOLDER/model, with FOLDER/state to resume from."""
    from cutline.backbones.pretrain import pretrain
    from cutline.backbones.tokenizer import Tokenizer
    from cutline.core.state import State
    from cutline.corpus.artifact import Corpus

    def go(folder, settings, corpus=scenes / "corpus"):
        corpus = Corpus.read(corpus)
        tokenizer = Tokenizer.train(corpus.split("train")["text"].to_pylist(), settings.vocab_size)
        state = State(folder / "state")
        pretrain(settings, corpus, tokenizer, state, folder / "model", folder / "curves")
        return folder / "model"

    return go


@pytest.fixture(scope="session")
def model(pretrain_into, tmp_path_factory):
    return pretrain_into(tmp_path_factory.mktemp("model"), tiny(train={"snapshots": 1}))


@pytest.fixture
def site():
    with serving() as served:
        yield served


@pytest.fixture
def other_site():
    with serving() as served:
        yield served


@pytest.fixture(scope="session")
def custom(tmp_path_factory):
    """A finished workspace of an adapter, with two more models beside its own."""
    from tests.vl_helpers import run_stages

    workspace = custom_workspace(tmp_path_factory.mktemp("custom"))
    tuned = {
        "extends": "model",
        "adapter": None,
        "objectives": {"contrastive": 1.0, "tokens": 0.5},
        "train": {"steps": 40, "backbone_lr": 0.003, "layer_decay": 0.8},
    }
    deep = {"extends": "model", "architecture": "test_vit", "adapter": {"blocks": [5, 2]}}
    changes = {
        "backbones": {"tuned": tuned, "deep": deep},
        "labelled": {"colours": {"source": str(write_colours(workspace.parent / "new", 10, 1))}},
        "tasks": {"probe": {"labelled": "colours", "draws": 2}},
        "report": {"umap_points": 0},
    }
    edit_params(workspace, changes)
    run_stages(workspace)
    return workspace


@pytest.fixture(scope="session")
def chromium():
    from cutline.harvest.web.browser import installed_chromium

    return installed_chromium() or pytest.skip("Chromium is not installed; run `make test-tools`")
