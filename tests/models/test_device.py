import pytest
import torch

from cutline.models import device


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
