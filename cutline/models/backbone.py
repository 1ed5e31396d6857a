"""Image backbones: bytes in, a grid of features out."""

from dataclasses import dataclass

import timm
import torch
import torchvision
from torch import Tensor, nn

from cutline.errors import CutlineError, suggest

TORCHVISION = "torchvision/"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class BackboneSpec:
    architecture: str  # a timm name, or torchvision/NAME
    image_size: int
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD


def check_architecture(name: str) -> None:
    families = ["*resnet*", "*resnext*"]
    known = timm.list_models(module=["resnet", "resnetv2", "res2net", "resnest", "sknet"])
    known += [n for n in timm.list_models(families) if not n.startswith("vit")]
    known += [TORCHVISION + n for n in torchvision.models.list_models(torchvision.models, families)]
    if name not in known:
        raise CutlineError(f"'{name}' is no timm or torchvision ResNet; {suggest(name, known)}")


class Backbone(nn.Module):
    """A ResNet without its classifier. `net` keeps the key names of its own library."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        check_architecture(spec.architecture)
        self.spec = spec
        # As in VirTex, each residual branch starts at zero. timm does that by default.
        if spec.architecture.startswith(TORCHVISION):
            name = spec.architecture.removeprefix(TORCHVISION)
            self.net = torchvision.models.get_model(name, zero_init_residual=True)
            self.width: int = self.net.fc.in_features
            self.net.fc = nn.Identity()
        else:
            self.net = timm.create_model(spec.architecture, num_classes=0)
            self.width = self.net.num_features
        self.net.to(memory_format=torch.channels_last)
        for name, values in (("mean", spec.mean), ("std", spec.std)):
            self.register_buffer(name, 255 * torch.tensor(values), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """(B, S, S, 3) bytes to the unpooled grid, (B, R, C)."""
        return self.feature_map(self.normalise(images)).flatten(2).transpose(1, 2)

    def normalise(self, images: Tensor) -> Tensor:
        """(B, h, w, 3) bytes to (B, 3, h, w)."""
        return ((images.float() - self.mean) / self.std).permute(0, 3, 1, 2)

    def feature_map(self, x: Tensor) -> Tensor:
        if not self.spec.architecture.startswith(TORCHVISION):
            return self.net.forward_features(x)
        for name, layer in self.net.named_children():
            if name == "avgpool":
                break
            x = layer(x)
        return x

    def pooled(self, images: Tensor) -> Tensor:
        """(B, S, S, 3) bytes to (B, C)."""
        return self(images).mean(dim=1)
