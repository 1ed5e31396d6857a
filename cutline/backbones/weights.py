"""Load pretrained weights, by name or from a file, and insist that every key matches."""

import pickle
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
import torchvision
from torch import Tensor, nn

from cutline.backbones import dinov2
from cutline.backbones.network import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    TORCHVISION,
    Backbone,
    size_options,
)
from cutline.core.errors import CutlineError, fetching, listing
from cutline.core.hub import load_pretrained
from cutline.learn.weights_file import WEIGHTS, linear_layer

# Layers on top of a backbone, which a checkpoint may hold beside it.
_HEADS = ("fc.", "head.", "classifier.", "projector.", "projection_head.")


@dataclass(frozen=True)
class Weights:
    """A pretrained state dict, with its origin and the pixel normalisation that it expects."""

    origin: str
    tensors: dict[str, Tensor]
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD


def read_weights(path: Path) -> Weights:
    """Read every tensor of a file. Nested maps, such as {"model": {...}}, give dotted keys."""
    try:
        if path.suffix.lower() == ".safetensors":
            return Weights(str(path), dinov2.as_timm(safetensors.torch.load_file(path)))
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise CutlineError(
            f"{path}: is damaged, or holds Python objects that could run code when loaded; "
            "save the model's state_dict() alone and give that file"
        ) from None
    except Exception as error:  # torch and safetensors raise many kinds for a damaged file
        raise CutlineError(f"{path}: cannot be read as weights: {error}") from None
    return Weights(str(path), _flatten(contents, ""))


def check_name(name: str, architecture: str) -> None:
    """Check a name against those that timm and torchvision list, without downloading."""
    network = architecture.removeprefix(TORCHVISION)
    if name.startswith(TORCHVISION):
        if network == architecture:
            raise CutlineError(f"'{name}' needs an architecture such as {TORCHVISION}{network}")
        choices = torchvision.models.get_model_weights(network).__members__
        known = [TORCHVISION + choice for choice in choices]
    elif name.startswith("timm/") or "/" not in name:
        known = [f"timm/{tag}" for tag in timm.list_pretrained(f"{network}.*")]
        known += [each.removeprefix("timm/") for each in known]
    else:
        return  # someone else's repository on the hub
    if name not in known:
        raise CutlineError(
            f"'{name}' names no file, and no weights of the architecture {architecture}; "
            f"change that, or choose from: {listing(known) or 'none'}"
        )


def fetch_weights(name: str, architecture: str, image_size: int = 224) -> Weights:
    """Download timm weights, such as timm/resnet50.a1_in1k, or torchvision/IMAGENET1K_V1."""
    with fetching(f"weights '{name}'", "give the path of a .pth or .safetensors file"):
        if name.startswith(TORCHVISION):
            choices = torchvision.models.get_model_weights(architecture.removeprefix(TORCHVISION))
            chosen = choices[name.removeprefix(TORCHVISION)]
            return Weights(name, dict(chosen.get_state_dict(weights_only=True)))
        if name.startswith(dinov2.REPOSITORIES):
            from transformers.utils import cached_file

            file = load_pretrained(
                name, lambda at, commit: cached_file(at, WEIGHTS, revision=commit)
            )
            return Weights(name, read_weights(Path(file or "")).tensors)

        def load(source: str, commit: str | None) -> Any:
            if Path(source).is_dir():
                source = f"local-dir:{source}"
            elif commit or "/" in name:
                source = f"hf-hub:{source}@{commit or 'main'}"
            else:
                source = name  # timm knows where these weights lie, which may be off the hub
            options = size_options(architecture, image_size)
            return timm.create_model(source, pretrained=True, **options)

        pretrained = load_pretrained(name if "/" in name else f"timm/{name}", load)
    config = timm.data.resolve_model_data_config(pretrained)
    return Weights(name, dict(pretrained.state_dict()), tuple(config["mean"]), tuple(config["std"]))


def find_classifier(weights: Weights, width: int) -> nn.Linear | None:
    """Return the linear classifier on the pooled features, if the weights hold one."""
    for key, weight in weights.tensors.items():
        if re.search(r"(^|\.)(fc|classifier)\.weight$", key) and weight[0].numel() == width:
            bias = weights.tensors.get(
                key.removesuffix("weight") + "bias", torch.zeros(len(weight))
            )
            return linear_layer(weight.flatten(1), bias)
    return None


def load_weights(backbone: Backbone, weights: Weights, prefix: str | None = None) -> None:
    """Load the tensors under `prefix`, which is inferred if the weights hold one backbone."""
    expected = backbone.net.state_dict()
    if prefix is None:
        prefix = _find_prefix(weights, next(iter(expected)), expected)
    loaded = {
        key.removeprefix(prefix): tensor
        for key, tensor in weights.tensors.items()
        if key.startswith(prefix)
    }
    top = getattr(backbone.net, "pretrained_cfg", {}).get("classifier") or ()
    heads = (*_HEADS, *(f"{name}." for name in ([top] if isinstance(top, str) else top)))
    loaded = {key: t for key, t in loaded.items() if key in expected or not key.startswith(heads)}
    if "pos_embed" in loaded and "pos_embed" in expected:
        loaded["pos_embed"] = _resample_position_embeddings(
            loaded["pos_embed"], expected["pos_embed"], backbone.net
        )
    problems = {
        "missing": [
            k for k in expected if k not in loaded and not k.endswith("num_batches_tracked")
        ],
        "unexpected": [k for k in loaded if k not in expected and "." in k],
        "of another shape": [
            k for k in expected if k in loaded and loaded[k].shape != expected[k].shape
        ],
    }
    if any(problems.values()):
        details = "; ".join(
            f"{what}: {listing(keys, 3)}" for what, keys in problems.items() if keys
        )
        raise CutlineError(
            f"{weights.origin}: its keys do not match {backbone.spec.architecture} ({details}); "
            "set architecture or weights_prefix"
        )
    backbone.net.load_state_dict({key: loaded.get(key, tensor) for key, tensor in expected.items()})


def _resample_position_embeddings(given: Tensor, wanted: Tensor, net: Any) -> Tensor:
    """Interpolate a ViT's position embeddings to another number of patches."""
    if given.shape == wanted.shape or given.dim() != 3 or given.shape[2] != wanted.shape[2]:
        return given
    grid = net.patch_embed.grid_size
    others = wanted.shape[1] - grid[0] * grid[1]
    return timm.layers.resample_abs_pos_embed(given, list(grid), num_prefix_tokens=others)


def _find_prefix(weights: Weights, first: str, expected: Mapping[str, Tensor]) -> str:
    prefixes = [key.removesuffix(first) for key in weights.tensors if key.endswith(first)]
    matches = {
        prefix: sum(prefix + key in weights.tensors for key in expected) for prefix in prefixes
    }
    if not matches:
        raise CutlineError(
            f"{weights.origin}: no key ends in '{first}', so it holds no such backbone; "
            f"its keys are: {listing(weights.tensors, 4) or 'none'}"
        )
    best = [prefix for prefix, count in matches.items() if count == max(matches.values())]
    if len(best) > 1:
        raise CutlineError(
            f"{weights.origin}: holds several backbones; set weights_prefix to one of: "
            + listing(best)
        )
    return best[0]


def _flatten(value: object, key: str) -> dict[str, Tensor]:
    if isinstance(value, Tensor):
        return {key.removesuffix("."): value}
    tensors: dict[str, Tensor] = {}
    if isinstance(value, Mapping):
        for name, inner in value.items():
            tensors |= _flatten(inner, f"{key}{name}.")
    return tensors
