"""Build the backbone that a run starts from, or save it untrained as a baseline."""

from pathlib import Path

import torch
from torch import nn

from cutline.backbones.card import describe_input, describe_start
from cutline.backbones.folder import CLASSIFIER, ModelFolder
from cutline.backbones.network import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Backbone,
    BackboneSpec,
    check_architecture,
)
from cutline.backbones.settings import BackboneSettings, NetworkSettings
from cutline.backbones.weights import (
    check_name,
    fetch_weights,
    find_classifier,
    load_weights,
    read_weights,
)
from cutline.core.errors import blamed_on
from cutline.core.folders import write_artifact
from cutline.core.model_card import write_card
from cutline.learn.weights_file import save_state


def starting_backbone(settings: NetworkSettings) -> Backbone:
    return starting_network(settings)[0]


def starting_network(settings: NetworkSettings) -> tuple[Backbone, nn.Linear | None]:
    """Build the backbone, and return it with any classifier that came with its weights."""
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
    backbone.require_valid_size()
    if not weights:
        return backbone, None
    load_weights(backbone, weights, settings.weights_prefix)
    return backbone, find_classifier(weights, backbone.width)


def save_baseline(settings: NetworkSettings, out: Path) -> None:
    """Write the starting backbone as a model folder, without training it."""
    backbone, classifier = starting_network(settings)
    with write_artifact(out, "model") as (folder, facts):
        ModelFolder(folder, backbone.spec, recipe=settings.model_dump()).write(backbone)
        if classifier:
            save_state(classifier, folder / CLASSIFIER)
        facts["summary"] = f"{describe_start(settings)}, not trained further."
        write_card(folder, out.name, facts["summary"], describe_input(backbone.spec))


def check_backbone(key: str, entry: BackboneSettings) -> None:
    """Validate an entry of `backbones` as far as possible without downloading anything."""
    with blamed_on(f"{key}.architecture"):
        check_architecture(entry.architecture)
    with blamed_on(f"{key}.weights"):
        if entry.weights_file:
            starting_backbone(entry)
        elif entry.weights:
            check_name(entry.weights, entry.architecture)
    if entry.corpus and entry.adapter and entry.adapter.blocks:
        with blamed_on(key), torch.device("meta"):  # its shape is enough
            spec = BackboneSpec(entry.architecture, entry.image_size)
            Backbone(spec).read_width(entry.adapter.blocks)
