"""Write the text of a model card: what the model was trained on, and what input it takes."""

from pathlib import Path

from cutline.backbones.network import BackboneSpec
from cutline.backbones.objectives.kinds import OBJECTIVES
from cutline.backbones.settings import BackboneSettings, NetworkSettings


def describe_start(settings: NetworkSettings) -> str:
    origin = Path(settings.weights_file).name if settings.weights_file else settings.weights
    start = f"the weights {origin}" if origin else "random weights"
    return f"{settings.architecture} at {settings.image_size} px from {start}"


def describe_training(
    settings: BackboneSettings, images: int, captions: int, synthetic: bool
) -> str:
    how = (
        f"trained by {' and '.join(OBJECTIVES[name].about for name in settings.losses)} for "
        f"{settings.train.steps:,} steps of {settings.train.batch_size}"
    )
    if settings.adapter:
        linear = "frozen, with a linear map to the text fitted"
        how = linear if settings.adapter.ridge else f"frozen, with an adapter {how}"
    return (
        f"{describe_start(settings)}, {how} on the "
        f"{'synthetic ' if synthetic else ''}corpus {settings.corpus} "
        f"({images:,} pictures, {captions:,} captions)."
    )


def describe_input(spec: BackboneSpec) -> str:
    return (
        f"It takes RGB pictures of {spec.image_size} x {spec.image_size} pixels, scaled to 0-1 "
        f"and normalised with mean {list(spec.mean)} and standard deviation {list(spec.std)}. "
        "The backbone's tensors are under `backbone.net.` in `model.safetensors`, and "
        "`config.json` holds the whole recipe."
    )
