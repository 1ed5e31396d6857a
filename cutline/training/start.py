"""The backbone that a run starts from. Saved untrained, it is a baseline."""

from pathlib import Path

import torch

from cutline.artifacts.folder import write_artifact
from cutline.config.backbone import NetworkSettings
from cutline.models.backbone import IMAGENET_MEAN, IMAGENET_STD, Backbone, BackboneSpec
from cutline.models.folder import ModelFolder
from cutline.models.weights import fetch_weights, load_weights, read_weights
from cutline.training.card import describe_start, write_card


def starting_backbone(settings: NetworkSettings) -> Backbone:
    weights = None
    if settings.weights_file:
        weights = read_weights(Path(settings.weights_file))
    elif settings.weights:
        weights = fetch_weights(settings.weights, settings.architecture)
    mean, std = (weights.mean, weights.std) if weights else (IMAGENET_MEAN, IMAGENET_STD)
    spec = BackboneSpec(
        settings.architecture,
        settings.image_size,
        tuple(settings.mean or mean),
        tuple(settings.std or std),
    )
    torch.manual_seed(settings.seed)
    backbone = Backbone(spec)
    if weights:
        load_weights(backbone, weights, settings.weights_prefix)
    return backbone


def save_baseline(settings: NetworkSettings, out: Path) -> None:
    backbone = starting_backbone(settings)
    with write_artifact(out, "model") as (folder, facts):
        ModelFolder(folder, backbone.spec, recipe=settings.model_dump()).write(backbone)
        facts["summary"] = f"{describe_start(settings)}, not trained further."
        write_card(folder, out.name, facts["summary"], backbone.spec)
