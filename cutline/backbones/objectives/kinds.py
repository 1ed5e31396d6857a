"""Every objective of a backbone. To add one, write its head's file, and its entry here."""

from typing import NamedTuple


class Kind(NamedTuple):
    about: str  # for the model's card
    head: str | None = None  # by name, so that params can be checked without torch


OBJECTIVES = {
    "bicaption": Kind(
        "bidirectional captioning", "cutline.backbones.objectives.bicaption:Captioning"
    ),
    "mlm": Kind(
        "image-conditioned masked language modelling",
        "cutline.backbones.objectives.mlm:MaskedLanguageModelling",
    ),
    "tokens": Kind(
        "token classification", "cutline.backbones.objectives.tokens:TokenClassification"
    ),
    "mrm": Kind(
        "caption-conditioned masked region modelling",
        "cutline.backbones.objectives.mrm:MaskedRegionModelling",
    ),
    # These contrast the rows of a batch, and read no tokens.
    "contrastive": Kind("contrast with sentence vectors"),
    "simclr": Kind("SimCLR"),
    "dce": Kind("DCE"),
}
