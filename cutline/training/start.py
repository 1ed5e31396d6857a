"""The backbone that a run starts from. Saved untrained, it is a baseline."""

from pathlib import Path

import torch
from torch import nn

from cutline.artifacts.card import write_card
from cutline.artifacts.folder import write_artifact
from cutline.config.backbone import NetworkSettings
from cutline.models.backbone import IMAGENET_MEAN, IMAGENET_STD, Backbone, BackboneSpec
from cutline.models.folder import CLASSIFIER, ModelFolder
from cutline.models.state import save_state
from cutline.models.weights import fetch_weights, find_classifier, load_weights, read_weights
from cutline.training.card import describe_input, describe_start


def starting_backbone(settings: NetworkSettings) -> Backbone:
    return starting_network(settings)[0]


def starting_network(settings: NetworkSettings) -> tuple[Backbone, nn.Linear | None]:
    """The backbone, and the classifier that came with its weights."""
    weights = None
    if settings.weights_file:
        weights = read_weights(Path(settings.weights_file))
    elif settings.weights:
        weights = fetch_weights(settings.weights, settings.architecture, settings.image_size)
    mean, std = (weights.mean, weights.std) if weights else (IMAGENET_MEAN, IMAGENET_STD)
    spec = BackboneSpec(
        settings.architecture,
        settings.image_size,
        tuple(settings.mean or mean),
        tuple(settings.std or std),
    )
    torch.manual_seed(settings.seed)
    backbone = Backbone(spec)
    backbone.require_fit()
    if not weights:
        return backbone, None
    load_weights(backbone, weights, settings.weights_prefix)
    return backbone, find_classifier(weights, backbone.width)


def save_baseline(settings: NetworkSettings, out: Path) -> None:
    backbone, classifier = starting_network(settings)
    with write_artifact(out, "model") as (folder, facts):
        ModelFolder(folder, backbone.spec, recipe=settings.model_dump()).write(backbone)
        if classifier:
            save_state(classifier, folder / CLASSIFIER)
        facts["summary"] = f"{describe_start(settings)}, not trained further."
        write_card(folder, out.name, facts["summary"], describe_input(backbone.spec))
