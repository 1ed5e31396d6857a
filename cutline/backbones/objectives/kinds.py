"""The registry of pretraining objectives. To add one, write its head's file and an entry here."""

from typing import NamedTuple


class ObjectiveKind(NamedTuple):
    """An objective's description, and the import path of its head."""

    about: str  # for the model's card
    head: str | None = None  # by name, so that params can be checked without torch


OBJECTIVES = {
    "bicaption": ObjectiveKind(
        "bidirectional captioning", "cutline.backbones.objectives.bicaption:Captioning"
    ),
    "mlm": ObjectiveKind(
        "image-conditioned masked language modelling",
        "cutline.backbones.objectives.mlm:MaskedLanguageModelling",
    ),
    "tokens": ObjectiveKind(
        "token classification", "cutline.backbones.objectives.tokens:TokenClassification"
    ),
    "mrm": ObjectiveKind(
        "caption-conditioned masked region modelling",
        "cutline.backbones.objectives.mrm:MaskedRegionModelling",
    ),
    # These contrast the rows of a batch, and read no tokens.
    "contrastive": ObjectiveKind("contrast with sentence vectors"),
    "simclr": ObjectiveKind("SimCLR"),
    "dce": ObjectiveKind("DCE"),
}
