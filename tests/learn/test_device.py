from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from cutline.backbones.network import Backbone, BackboneSpec
from cutline.core.errors import CutlineError
from cutline.encoders.hub import HubEmbedder
from cutline.learn import device
from cutline.learn.device import keep_channels_first
from cutline.learn.hardware import fit_hardware
from tests.helpers import photo
from tests.towers import HUES, tiny_base


@pytest.mark.parametrize(
    ("card", "expected"), [((6, 1), "cpu"), ((7, 5), "cuda"), ((13, 0), "cuda")]
)
def test_auto_passes_over_a_card_that_torch_has_no_kernels_for(monkeypatch, card, expected):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: card)
    monkeypatch.setattr(device, "_has_kernels", device._has_kernels.__wrapped__)
    assert device.pick_device().type == expected


def test_for_mps_batch_norm_sees_its_channels_first():
    backbone, layouts = Backbone(BackboneSpec("test_resnet", 32)), []
    images = torch.randint(256, (2, 32, 32, 3))
    expected = backbone(images)
    keep_channels_first(backbone)
    for layer in backbone.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda _, x: layouts.append(x[0].is_contiguous()))
    torch.testing.assert_close(backbone(images), expected, atol=1e-3, rtol=1e-3)
    assert set(layouts) == {True}


def test_pictures_are_decoded_on_the_processor_unless_asked(monkeypatch):
    monkeypatch.delenv("CUTLINE_DECODE_ON_DEVICE", raising=False)
    monkeypatch.setattr("cutline.learn.hardware.pick_device", lambda _: torch.device("cuda"))
    assert not fit_hardware(224).decode_on_device


APPLE_OUT_OF_MEMORY = "MPS backend out of memory (MPS allocated: 9.06 GiB, max allowed: 9.07 GiB)."


@pytest.fixture
def embedder(tmp_path):
    return HubEmbedder(str(tiny_base(tmp_path)))


def test_threads_take_turns_on_a_device_that_serves_only_one(embedder, monkeypatch):
    monkeypatch.setattr(device, "SINGLE_THREADED", {"cpu"})  # which stands in for Apple's GPU
    has_turn = []
    for module in embedder.network.modules():
        module.register_forward_pre_hook(
            lambda *_: has_turn.append(device._DEVICE_LOCK._is_owned())
        )
    files = [photo(seed, (40, 40)) for seed in range(20)]
    jobs = [(embedder.files, files), (embedder.files, files[:2]), (embedder.texts, ["blue sky"])]
    with ThreadPoolExecutor(3) as pool:
        assert [len(vectors) for vectors in pool.map(lambda j: j[0](j[1]), jobs)] == [20, 2, 1]
    assert has_turn and all(has_turn)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError(APPLE_OUT_OF_MEMORY)])
def test_encoding_goes_on_in_smaller_batches_when_memory_runs_out(embedder, error):
    files, texts = [photo(seed, (40, 40)) for seed in range(11)], list(HUES)
    expected, fits = (embedder.files(files), embedder.texts(texts)), 3

    def exhaust(_, inputs):
        if len(inputs[0]) > fits:
            raise error

    for tower in (embedder.network.picture_tower, embedder.network.text_tower):
        tower.blocks[0].register_forward_pre_hook(exhaust)
    np.testing.assert_allclose(embedder.files(files), expected[0], atol=1e-5)
    np.testing.assert_allclose(embedder.texts(texts), expected[1], atol=1e-5)
    fits = 0
    with pytest.raises(CutlineError, match="out of memory on one input"):
        embedder.files(files)


def test_another_error_is_not_taken_for_a_lack_of_memory():
    assert not device.is_out_of_memory(RuntimeError("shapes cannot be multiplied"))
