"""What a plan records of the hub, and what it leaves out of an address."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
from ruamel.yaml import YAML

import cutline
from cutline.backbones.weights import fetch_weights
from cutline.core import hub
from cutline.core.addresses import masked_with_path
from cutline.encoders.hub import read_config
from cutline.encoders.sentences import load_encoder
from cutline.encoders.settings import MINILM
from cutline.training.request import Request
from cutline.vl.networks.bert import Checkpoint
from cutline.vl.regions.detectors import load_detector
from tests.helpers import pairs, photo, run, write, write_params
from tests.vl_helpers import run_stages

WEIGHTS = "timm/resnet18.a1_in1k"
ABSENT = "0" * 40


@pytest.fixture(autouse=True)
def _unpinned_afterwards():
    yield
    hub.pin({})


def test_a_stage_loads_the_commit_that_the_workspace_has_recorded(tmp_path):
    cutline.init(workspace := tmp_path / "w")
    backbone = {"architecture": "resnet18", "weights": "resnet18.a1_in1k", "image_size": 32}
    write_params(workspace, {"backbones": {"b": backbone}})
    run_stages(workspace, "load_backbone")
    used = {WEIGHTS: Path(huggingface_hub.hf_hub_download(WEIGHTS, "config.json")).parent.name}
    plan = workspace / "data/plan/load_backbone-b.json"
    assert json.loads((workspace / "hub.lock").read_text()).items() >= used.items()
    assert json.loads(plan.read_text())["revisions"] == used

    write(workspace / "hub.lock", json.dumps({WEIGHTS: ABSENT}))
    shutil.rmtree(workspace / "data/backbones/b")
    with pytest.raises(SystemExit, match="could not be fetched"):
        run_stages(workspace, "load_backbone")
    assert ABSENT in plan.read_text()


@pytest.mark.parametrize(
    ("name", "load"),
    [
        (MINILM, load_encoder),
        (MINILM, Checkpoint.open),
        ("google/siglip2-base-patch16-224", read_config),
        ("facebook/detr-resnet-50", load_detector),
        ("facebook/dinov2-small", lambda name: fetch_weights(name, "vit_small_patch14_dinov2")),
    ],
)
def test_no_loader_takes_another_commit(name, load):
    hub.pin({name: ABSENT})
    with pytest.raises(cutline.CutlineError, match="could not be fetched"):
        load(name)


def test_a_key_in_a_start_address_is_used_and_reaches_no_artifact(site, tmp_path):
    page = '<figure><img src="a.jpg"><figcaption>A tank in a field.</figcaption></figure>'
    site.routes |= {"/?pass=s3cret0123": page, "/a.jpg": photo(size=(400, 300))}
    cutline.init(workspace := tmp_path / "w")
    source = f"{site.url}/?pass=s3cret0123"
    write_params(workspace, {"sites": {"s": {"source": source, "delay": 0.0}}})
    run_stages(workspace, "scrape")
    assert [text for _, text in pairs(workspace / "data/sites/s")] == ["A tank in a field."]
    stored = [workspace / "dvc.yaml", *(workspace / "data").rglob("*.*")]
    assert not [file for file in stored if b"s3cret" in file.read_bytes()]
    assert b"s3cret" not in (workspace / "params.yaml").read_bytes()


@pytest.mark.parametrize(
    "tail",
    [
        "/?api_key=s3cret0123&page=2",
        "/feed;jsessionid=s3cret0123",
        "/feed/9f86d081s3cret884c7d659a/all",
        "/s/s3cret_Xy-Zk_Qa9-bTT_uvW",
    ],
)
def test_git_never_gets_a_key_and_a_clone_is_told_where_to_put_it(site, tmp_path, tail):
    page = '<figure><img src="/a.jpg"><figcaption>A tank in a field.</figcaption></figure>'
    site.routes |= {tail: page, "/a.jpg": photo(size=(400, 300))}
    request = Request.of([site.url + tail], None, {"delay": 0.0})
    cutline.init(first := tmp_path / "first")
    write_params(first, {"sites": {"s": {"source": site.url + tail, "delay": 0.0}}})
    cutline.check(first)
    run("git", "add", "--all", cwd=first)
    run("git", "commit", "--message", "Crawl", cwd=first)
    assert "s3cret" not in run("git", "log", "--patch", cwd=first).stdout
    recorded = {"corpora": {"photos": {"site": "s"}}} | YAML().load(first / "params.yaml")
    assert not request.left_out(recorded)

    run("git", "clone", first, clone := tmp_path / "clone")
    with pytest.raises(SystemExit, match=r"whole address on a line of \.keys/addresses\.txt"):
        run_stages(clone, "scrape")
    assert not site.asked
    write(clone / ".keys/addresses.txt", f"{site.url}{tail}\r\n")
    run_stages(clone, "scrape")
    assert [text for _, text in pairs(clone / "data/sites/s")] == ["A tank in a field."]


@pytest.mark.parametrize(
    "address",
    [
        "https://review.example/news/2024/05/first-f35-lands-on-hms-queen-elizabeth?page=2",
        "https://review.example/wiki/List_of_Aircraft_of_World_War_2",
        "https://review.example/sitemap.xml",
    ],
)
def test_an_address_of_words_stays_as_it_was_typed(address):
    assert masked_with_path(address) == address
