import pytest
import torch

from cutline.backbones.network import Backbone, BackboneSpec
from cutline.learn import device
from cutline.learn.device import keep_channels_first
from cutline.learn.hardware import fit_hardware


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
