"""Networks other than ResNets, and training that holds part of a network still."""

from itertools import chain

import pytest
import timm
import torch
from transformers import AutoModel

import cutline
from cutline.backbones.inputs import build_model
from cutline.backbones.network import Backbone, BackboneSpec
from cutline.backbones.pretrain import parameter_groups
from cutline.backbones.settings import NetworkSettings
from cutline.backbones.start import starting_backbone
from cutline.core.errors import CutlineError
from cutline.learn.frozen import frozen
from cutline.learn.loop import Hardware, train
from cutline.learn.optimizer import Recipe
from tests.colours import custom_workspace
from tests.helpers import edit_params, tiny

DINOV2 = {"architecture": "vit_small_patch14_dinov2", "weights": "facebook/dinov2-small"}


def pixels(size, count=2):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (count, size, size, 3), generator=generator).to(torch.uint8)


@torch.no_grad()
def test_dinov2_gives_what_its_own_library_does():
    ours = starting_backbone(NetworkSettings(**DINOV2, image_size=518)).eval()
    images = pixels(518, 1)
    model = AutoModel.from_pretrained(DINOV2["weights"]).eval()
    theirs = model(ours.normalise(images), output_hidden_states=True)
    with frozen(torch.device("cpu")):
        (grid, pooled), read = ours.grid_and_pooled(images), ours.read(images, [3, 12])
    early, last = (model.layernorm(theirs.hidden_states[block]) for block in (3, 12))
    parts = [theirs.pooler_output, early[:, 1:].mean(1), last[:, 1:].mean(1)]
    torch.testing.assert_close(read, torch.cat(parts, 1), atol=2e-3, rtol=0)
    assert read.shape[1] == ours.read_width([3, 12])
    torch.testing.assert_close(pooled, theirs.pooler_output, atol=2e-3, rtol=0)
    torch.testing.assert_close(grid, theirs.last_hidden_state[:, 1:], atol=1e-2, rtol=0)


@pytest.mark.parametrize(
    ("name", "size", "cells"),
    [
        ("test_vit", 64, 16),
        ("test_convnext", 64, 4),
        ("test_efficientnet", 64, 4),
        ("mobilenetv3_small_050", 64, 4),
        ("swin_tiny_patch4_window7_224", 224, 49),
    ],
)
@torch.no_grad()
def test_a_timm_network_gives_its_own_features_and_a_grid(name, size, cells):
    backbone = Backbone(BackboneSpec(name, size)).eval()
    reference = timm.create_model(name, num_classes=0, **backbone.options).eval()
    reference.load_state_dict(backbone.net.state_dict())
    grid, pooled = backbone.grid_and_pooled(pixels(size))
    assert (grid.shape, pooled.shape) == ((2, cells, backbone.width), (2, backbone.pooled_width))
    torch.testing.assert_close(
        pooled, reference(backbone.normalise(pixels(size))), atol=1e-4, rtol=1e-3
    )
    assert sorted(map(id, chain(*backbone.layers()))) == sorted(map(id, backbone.parameters()))


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [("test_resnet", "needs a ViT"), ("test_vit", "has 7, but the network has 6 blocks")],
)
def test_check_finds_blocks_that_a_network_lacks(tmp_path, architecture, expected):
    workspace = custom_workspace(tmp_path, 4)
    model = {"architecture": architecture, "adapter": {"blocks": [7, 1]}}
    edit_params(workspace, {"backbones": {"model": model}})
    with pytest.raises(CutlineError, match=f"backbones.model: adapter.blocks {expected}"):
        cutline.check(workspace)


def test_frozen_layers_keep_their_weights_and_statistics():
    settings = tiny(objective="tokens", train={"frozen_layers": 2})
    model = build_model(settings, 20)
    before = {key: t.clone() for key, t in model.backbone.net.state_dict().items()}
    batch = {"images": pixels(32, 4), "tokens": torch.arange(5, 9)[:, None]}
    train(model, parameter_groups(model, settings.train), [batch] * 3, Recipe(3), Hardware())
    after = model.backbone.net.state_dict()
    changed = {key.split(".")[0] for key in before if not before[key].equal(after[key])}
    assert changed == {"layer2", "layer3", "layer4"}
    with pytest.raises(CutlineError, match="frozen_layers is 6, but test_resnet has 5 layers"):
        build_model(tiny(train={"frozen_layers": 6}), 20)


@pytest.mark.parametrize("architecture", ["resnet18", "torchvision/resnet18"])
def test_each_layer_down_has_a_share_of_the_rate_above(architecture):
    settings = tiny(architecture=architecture, train={"backbone_lr": 1.0, "layer_decay": 0.5})
    model = build_model(settings, 20)
    rates = {p: g.lr for g in parameter_groups(model, settings.train) for p in g.parameters}
    net = model.backbone.net
    parts = net.bn1, net.layer1, net.layer2, net.layer3, net.layer4
    layer_rates = [{rates[p] for p in part.parameters()} for part in parts]
    assert layer_rates == [{1 / 16}, {1 / 8}, {1 / 4}, {1 / 2}, {1}]
