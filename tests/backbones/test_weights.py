import pytest
import safetensors.torch
import timm
import torch
import torchvision

from cutline import CutlineError
from cutline.backbones.network import IMAGENET_MEAN, IMAGENET_STD
from cutline.backbones.settings import NetworkSettings
from cutline.backbones.start import starting_backbone

IMAGES = torch.randint(256, (2, 64, 64, 3), generator=torch.Generator().manual_seed(0)).byte()
NORMALISED = torchvision.transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)(
    IMAGES.permute(0, 3, 1, 2) / 255
)


def load(weights, architecture="resnet18", **settings):
    settings = NetworkSettings(architecture=architecture, weights=str(weights), **settings)
    return starting_backbone(settings).eval()


def prefixed(network, prefix):
    return {prefix + key: tensor for key, tensor in network.state_dict().items()}


@pytest.fixture(scope="module")
def donor():
    return torchvision.models.resnet18().eval()


LAYOUTS = {
    "torchvision": lambda net: net.state_dict(),
    "virtex": lambda net: {
        "model": prefixed(net, "visual.cnn.") | {"textual.output.bias": torch.zeros(3)},
        "optimizer": {"state": {0: {"momentum_buffer": torch.zeros(3)}}},
        "iteration": 500_000,
    },
    "simclr": lambda net: {"state_dict": prefixed(net, "module.backbone."), "epoch": 100},
}


@pytest.mark.parametrize("architecture", ["resnet18", "torchvision/resnet18"])
@pytest.mark.parametrize("layout", LAYOUTS)
@torch.no_grad()
def test_a_checkpoint_gives_the_features_of_the_network_it_came_from(
    donor, tmp_path, layout, architecture
):
    torch.save(LAYOUTS[layout](donor), tmp_path / "w.pth")
    features = load(tmp_path / "w.pth", architecture).pooled(IMAGES)
    torch.testing.assert_close(donor.fc(features), donor(NORMALISED), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_weights_by_name_equal_timms_own():
    theirs = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    ours = load("timm/resnet18.a1_in1k").pooled(IMAGES)
    torch.testing.assert_close(ours, theirs(NORMALISED), atol=1e-4, rtol=1e-4)


def test_keys_that_do_not_match_are_an_error(donor, tmp_path):
    path = tmp_path / "w.safetensors"
    state = donor.state_dict()
    cases = {
        "unexpected: layer1.2": torchvision.models.resnet34().state_dict(),  # holds every key
        "missing: layer4.1.bn2.bias": {k: t for k, t in state.items() if k != "layer4.1.bn2.bias"},
        "another shape: conv1.weight": state | {"conv1.weight": torch.zeros(64, 1, 7, 7)},
        "its keys are: word": {"word": torch.zeros(1)},
    }
    for expected, tensors in cases.items():
        safetensors.torch.save_file(tensors, path)
        with pytest.raises(CutlineError, match=expected):
            load(path)


def test_two_backbones_in_one_file_need_a_prefix(donor, tmp_path):
    torch.save(
        prefixed(donor, "q.") | prefixed(torchvision.models.resnet18(), "k."), tmp_path / "w.pt"
    )
    with pytest.raises(CutlineError, match=r"weights_prefix to one of: q\., k\."):
        load(tmp_path / "w.pt")
    assert load(tmp_path / "w.pt", weights_prefix="q.").net.conv1.weight.equal(donor.conv1.weight)


def test_a_file_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"model": Trap()}, tmp_path / "w.pth")
    with pytest.raises(CutlineError, match="could run code"):
        load(tmp_path / "w.pth")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("name", ["resnet10t", "seresnet18", "resnetv2_18", "torchvision/resnet34"])
def test_other_resnets_give_an_unpooled_grid(name):
    backbone = starting_backbone(NetworkSettings(architecture=name))
    assert backbone(IMAGES).shape == (2, 4, backbone.width)
