"""Nothing leaves the machine. strace sees every connection, native libraries' too."""

import ipaddress
import os
import re
import shutil
import sys
from pathlib import Path

import httpx
import huggingface_hub
import pytest
from huggingface_hub import constants

from cutline.backbones.weights import fetch_weights
from cutline.core import hub
from cutline.core.telemetry import OPT_OUTS
from cutline.encoders.hub import HubEmbedder
from cutline.encoders.sentences import load_encoder
from cutline.encoders.settings import MINILM
from cutline.vl.networks.bert import Checkpoint
from tests.harvest.test_scans import CAPTION, scanned
from tests.helpers import REPOSITORY, encode, pairs, photo, run, write
from tests.services import background, installed, until
from tests.towers import tiny_base, write_landscapes

BASE, COMMIT = "example/tiny-siglip", "1" * 40
_PEER = re.compile(r'sin6?_port=htons\((\d+)\)[^}]*?"([^"]+)"')


@pytest.fixture
def new_user(tmp_path, monkeypatch):
    """A home with one model, cached by its commit, and no switch that quiets a library."""
    home = tmp_path / "home"
    tiny_base(home / ".cache/huggingface/hub/models--example--tiny-siglip/snapshots" / COMMIT)
    for name in list(os.environ):
        if name in (*OPT_OUTS, "CI", "GITHUB_ACTIONS") or name.startswith(("HF_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    return home


def traced(log):
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    return installed("strace"), "-f", "--seccomp-bpf", "-qq", "-e", calls, "-A", "-o", log


def outside(log):
    """A name server or a web cache on loopback would pass a request on, so those count too."""
    peers = set(_PEER.findall(Path(log).read_text(errors="replace")))
    return {
        f"{host}:{port}"
        for port, host in peers
        if not ipaddress.ip_address(host).is_loopback or port in ("53", "80", "443")
    }


def test_the_trace_shows_a_connection(tmp_path):
    code = "import socket; socket.socket(type=socket.SOCK_DGRAM).connect(('127.0.0.1', 443))"
    run(*traced(tmp_path / "trace"), sys.executable, "-c", code)
    assert outside(tmp_path / "trace") == {"127.0.0.1:443"}


def test_train_search_and_serve_make_no_connection(new_user, tmp_path):
    write_landscapes(tmp_path / "photos", 60, 24, 10)
    write(tmp_path / "scans/page1.png", encode(scanned(), "PNG"))
    cutline, corpus = (*traced("trace"), "cutline"), Path("study/data/corpora/photos")
    run(*cutline, "train", "photos", "scans", "--out", "study", "--base", BASE)
    assert CAPTION in dict(pairs(corpus)).values()
    for _ in ("in torch", "in ONNX Runtime"):
        assert ".jpg" in run(*cutline, "search", BASE, corpus, "--text", "blue sky").stdout
    with background(*cutline, "serve", "study", "--port", 0, log=(log := tmp_path / "log")):
        address = until(lambda: re.search(r"http://[\d.:]+", log.read_text()))[0]
        with httpx.Client(base_url=address, timeout=180, trust_env=False) as api:
            until(lambda: api.get("/api/status").json()["ready"], 400)
            upload = api.post("/api/uploads", content=photo()).json()["id"]
            assert api.get("/api/search", params={"q": "blue", "like": upload}).json()["hits"]
    assert not outside("trace")

    assert not [p for p in new_user.rglob("*") if "Microsoft" in p.parts]


@pytest.mark.parametrize(
    "imports",
    ["cutline", "stages.run", "pipeline.server", "huggingface_hub.constants, cutline"],
)
def test_telemetry_is_off_by_every_way_in(new_user, imports):
    code = f"""if True:
        import {imports}
        import dvc.analytics, huggingface_hub.constants, onnxruntime
        from prefect._internal.analytics.enabled import is_telemetry_enabled
        from prefect.settings import get_current_settings
        print(
            not huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY, dvc.analytics.is_enabled(),
            is_telemetry_enabled(), get_current_settings().server.analytics_enabled,
        )
    """
    assert (
        run(sys.executable, "-c", code, PYTHONPATH=str(REPOSITORY)).stdout.split() == ["False"] * 4
    )
    assert not [path for path in new_user.rglob("*") if "Microsoft" in path.parts]


@pytest.fixture
def requests_to_the_hub(monkeypatch):
    """Each request of the hub's client is noted, and still made."""
    sent, client = [], huggingface_hub.get_session()
    monkeypatch.setitem(
        client.event_hooks, "request", [*client.event_hooks["request"], sent.append]
    )
    yield sent
    hub.pin({})


@pytest.mark.parametrize(
    "load",
    [
        lambda: load_encoder(MINILM),
        lambda: Checkpoint.open(MINILM).tokenizer(),
        lambda: fetch_weights("resnet18.a1_in1k", "resnet18"),
        lambda: fetch_weights("facebook/dinov2-small", "vit_small_patch14_dinov2"),
    ],
)
def test_no_loader_asks_the_hub_for_a_cached_model(requests_to_the_hub, load):
    load()
    requests_to_the_hub.clear()
    load()
    assert not requests_to_the_hub


def test_a_download_that_was_cut_short_is_completed(requests_to_the_hub, tmp_path, monkeypatch):
    expected = load_encoder(MINILM).encode("a frigate")
    cached = hub.cached_snapshot(MINILM)
    copy = shutil.copytree(cached, tmp_path / cached.relative_to(cached.parents[2]))
    (copy / "modules.json").unlink()  # without which it would load, and not normalise
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    hub.pin({MINILM: cached.name})
    assert load_encoder(MINILM).encode("a frigate") == pytest.approx(expected, abs=1e-6)
    assert requests_to_the_hub and (copy / "modules.json").exists()


def test_a_pinned_commit_is_taken_from_the_cache_before_a_newer_one(tmp_path, monkeypatch):
    snapshots = tmp_path / "models--example--tiny-siglip/snapshots"
    widths = {COMMIT: 32, "2" * 40: 16}
    for commit, width in widths.items():
        tiny_base(snapshots / commit, width=width)
    write(snapshots.with_name("refs") / "main", "2" * 40)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    assert HubEmbedder(BASE).texts(["sky"]).shape == (1, 16)
    assert HubEmbedder(BASE, revision=COMMIT).texts(["sky"]).shape == (1, 32)
