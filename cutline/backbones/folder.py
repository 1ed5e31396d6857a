"""Read and write a model folder, which is self-contained: config, weights and tokenizer."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from cutline.backbones.encoder import ImageEncoder
from cutline.backbones.model import CaptionObjective
from cutline.backbones.network import Backbone, BackboneSpec
from cutline.backbones.text_head import HeadSpec
from cutline.backbones.text_map import TextMap, TextMapSpec
from cutline.core.errors import CutlineError
from cutline.core.folders import read_json, read_manifest, write_json
from cutline.learn.dce import DceSpec
from cutline.learn.weights_file import WEIGHTS, linear_layer, load_state, save_state

CLASSIFIER = "classifier.safetensors"
SNAPSHOTS = "snapshots"
TEXT_ENCODER = "text_encoder"


def snapshot_name(step: int) -> str:
    return f"step-{step:09d}.safetensors"


def save_weights(model: Backbone | CaptionObjective, path: Path) -> None:
    save_state(model, path, "backbone." if isinstance(model, Backbone) else "")


@dataclass(frozen=True)
class ModelFolder:
    """The configuration of a stored backbone, with methods that load its parts."""

    path: Path
    backbone: BackboneSpec
    head: HeadSpec | None = None
    steps: int = 0
    snapshots: list[int] = field(default_factory=list)
    recipe: dict[str, Any] = field(default_factory=dict)  # the resolved settings, for the record
    dce: DceSpec | None = None
    text_map: TextMapSpec | None = None
    objectives: dict[str, float] = field(default_factory=dict)  # or only the head's

    def write(self, model: Backbone | CaptionObjective) -> None:
        write_json(
            self.path / "config.json", {k: v for k, v in asdict(self).items() if k != "path"}
        )
        save_weights(model, self.path / WEIGHTS)

    @classmethod
    def read(cls, path: Path) -> "ModelFolder":
        read_manifest(path, "model")
        config = read_json(path / "config.json")
        try:
            backbone, head = BackboneSpec(**config.pop("backbone")), config.pop("head")
            dce = DceSpec(**spec) if (spec := config.pop("dce", None)) else None
            text_map = TextMapSpec(**spec) if (spec := config.pop("text_map", None)) else None
            head = HeadSpec(**head) if head else None
            return cls(path, backbone, head, **config, dce=dce, text_map=text_map)
        except (KeyError, TypeError) as error:
            raise CutlineError(f"{path / 'config.json'}: damaged ({error})") from None

    def load_backbone(self, step: int | None = None) -> Backbone:
        """Load the final backbone, or its snapshot at `step`, in evaluation mode."""
        backbone = Backbone(self.backbone)
        file = self.path / WEIGHTS if step is None else self.path / SNAPSHOTS / snapshot_name(step)
        load_state(backbone, file, "backbone.")
        return backbone.eval()

    def load_encoder(self, step: int | None = None) -> ImageEncoder:
        """Load the backbone with its text map. A snapshot has no text map."""
        backbone, text_map = self.load_backbone(step), None
        if self.text_map and step is None:
            text_map = TextMap(backbone.read_width(self.text_map.blocks), self.text_map)
            load_state(text_map, self.path / WEIGHTS, "text_map.")
        return ImageEncoder(backbone, text_map).eval()

    def load_model(self) -> CaptionObjective:
        """Load the backbone with its heads, in evaluation mode."""
        if self.head is None:
            raise CutlineError(f"{self.path}: is a backbone alone, with no caption head")
        model = CaptionObjective(Backbone(self.backbone), self.head, self.objectives)
        if self.dce:
            model.add_dce(self.dce)
        if self.text_map:
            model.add_text_map(self.text_map)
        load_state(model, self.path / WEIGHTS)
        return model.eval()

    def load_classifier(self) -> nn.Linear:
        """Load the linear classifier on the pooled features.

        That is the token classification head if there is one, or else the classifier of the
        starting weights.
        """
        if self.head and isinstance(head := self.load_model().heads.get("tokens"), nn.Linear):
            return head
        if not (file := self.path / CLASSIFIER).exists():
            raise CutlineError(f"{self.path}: has no classifier; set classes: kmeans")
        return linear_layer(**safetensors.torch.load_file(file))
