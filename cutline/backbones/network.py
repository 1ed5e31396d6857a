"""Image backbones, which turn pixels into a grid of features and a pooled vector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import timm
import torch
import torchvision
from torch import Tensor, nn

from cutline.backbones.vit_blocks import require_blocks, summaries
from cutline.core.errors import CutlineError, suggest

TORCHVISION = "torchvision/"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_RESNET_LAYERS = {"stem": r"^conv1|bn1", "blocks": r"^layer(\d+)"}


@dataclass(frozen=True)
class BackboneSpec:
    """The architecture and input format of a backbone."""

    architecture: str  # a timm name, or torchvision/NAME
    image_size: int
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD


def check_architecture(name: str) -> None:
    resnets = torchvision.models.list_models(torchvision.models, ["*resnet*", "*resnext*"])
    known = [*timm.list_models(), *(TORCHVISION + each for each in resnets)]
    if name not in known:
        raise CutlineError(
            f"'{name}' is no timm model or torchvision ResNet; {suggest(name, known)}"
        )


def size_options(architecture: str, image_size: int) -> dict[str, Any]:
    """Return the timm options for a network with a fixed input size, such as a ViT."""
    config = timm.models.get_pretrained_cfg(architecture)
    return {"img_size": image_size} if config and config.fixed_input_size else {}


class Backbone(nn.Module):
    """A network without its classifier. `net` keeps the key names of its own library."""

    mean: Tensor
    std: Tensor
    net: Any

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        check_architecture(spec.architecture)
        self.spec, self._is_timm = spec, not spec.architecture.startswith(TORCHVISION)
        self._frozen: list[nn.Module] = []
        # As in VirTex, each residual branch starts at zero. timm does that by default.
        if self._is_timm:
            self.options = size_options(spec.architecture, spec.image_size)
            try:
                self.net = timm.create_model(spec.architecture, num_classes=0, **self.options)
            except (AssertionError, RuntimeError, TypeError, ValueError) as error:
                raise self._size_error(error) from None
            self.width: int = self.net.num_features  # of the grid
            self.pooled_width: int = self.net.head_hidden_size
        else:
            name, self.options = spec.architecture.removeprefix(TORCHVISION), {}
            self.net = torchvision.models.get_model(name, zero_init_residual=True)
            self.width = self.pooled_width = self.net.fc.in_features
            self.net.fc = nn.Identity()
        self.net.to(memory_format=torch.channels_last)
        for name, values in (("mean", spec.mean), ("std", spec.std)):
            self.register_buffer(name, 255 * torch.tensor(values), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, S, S, 3) bytes to the unpooled feature grid, (B, R, C)."""
        return self.feature_map(self.normalise(images)).flatten(2).transpose(1, 2)

    def pooled(self, images: Tensor) -> Tensor:
        """Map (B, S, S, 3) bytes to the (B, C) input of the network's classifier."""
        return self.pool(self._raw(self.normalise(images)))

    def read(self, images: Tensor, blocks: Sequence[int]) -> Tensor:
        """Return a text map's input: the pooled features, then the mean patch of any `blocks`."""
        if not blocks:
            return self.pooled(images)
        return summaries(self.net, self.normalise(images), blocks)

    def read_width(self, blocks: Sequence[int]) -> int:
        """Return the width of the vectors that `read` gives."""
        if blocks:
            require_blocks(self.net, blocks)
        return self.pooled_width + self.width * len(blocks)

    def grid_and_pooled(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the feature grid and the pooled features from one forward pass."""
        raw = self._raw(self.normalise(images))
        return self._as_map(raw).flatten(2).transpose(1, 2), self.pool(raw)

    def normalise(self, images: Tensor) -> Tensor:
        """Turn (B, h, w, 3) bytes into normalised (B, 3, h, w) floats."""
        return ((images.float() - self.mean) / self.std).permute(0, 3, 1, 2)

    def feature_map(self, x: Tensor) -> Tensor:
        """Map (B, 3, h, w) to (B, C, rows, columns), resizing first if the input size is fixed."""
        size = (self.spec.image_size,) * 2
        if self.options and x.shape[2:] != size:
            x = nn.functional.interpolate(x, size, mode="bilinear", antialias=True)
        return self._as_map(self._raw(x))

    def pool(self, raw: Tensor) -> Tensor:
        return self.net.forward_head(raw, pre_logits=True) if self._is_timm else raw.mean((2, 3))

    def layers(self) -> list[list[nn.Parameter]]:
        """Group the parameters by depth, stem first: a ResNet's four stages, or a ViT's blocks."""
        matcher = _RESNET_LAYERS
        if hasattr(self.net, "group_matcher"):
            matcher = self.net.group_matcher(coarse=True)
        groups, named = timm.models.group_parameters(self.net, matcher), self.net.get_parameter
        return [list(map(named, groups[number])) for number in sorted(groups)]

    def freeze(self, count: int) -> None:
        """Freeze the first `count` layers, including their BatchNorm statistics."""
        layers = self.layers()
        if count > len(layers):
            raise CutlineError(
                f"frozen_layers is {count}, but {self.spec.architecture} has {len(layers)} layers"
            )
        held = {parameter.requires_grad_(False) for layer in layers[:count] for parameter in layer}
        self._frozen = [m for m in self.net.modules() if set() < set(m.parameters()) <= held]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:
            module.eval()
        return self

    def _raw(self, x: Tensor) -> Tensor:
        if self._is_timm:
            return self.net.forward_features(x)
        for name, layer in self.net.named_children():
            if name == "avgpool":
                break
            x = layer(x)
        return x

    def _as_map(self, raw: Tensor) -> Tensor:
        if raw.dim() == 3:  # tokens, of which the patches come last
            side = math.isqrt(raw.shape[1] - getattr(self.net, "num_prefix_tokens", 0))
            return raw[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
        last = getattr(self.net, "output_fmt", "") == "NHWC" or raw.shape[1] != self.width
        return raw.permute(0, 3, 1, 2) if last else raw

    @torch.no_grad()
    def require_valid_size(self) -> None:
        """Run a blank picture through the network, to check that it accepts the image size."""
        training = self.training
        try:
            self.eval().grid_and_pooled(
                torch.zeros(1, self.spec.image_size, self.spec.image_size, 3)
            )
        except (AssertionError, RuntimeError, ValueError) as error:
            raise self._size_error(error) from None
        finally:
            self.train(training)

    def _size_error(self, error: Exception) -> CutlineError:
        reason, spec = str(error).partition("\n")[0], self.spec
        return CutlineError(
            f"{spec.architecture} does not work at an image_size of {spec.image_size} "
            f"({reason:.150}); give the size that it was made for"
        )
