"""The model folder: config, weights and tokenizer, enough to work anywhere on its own."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from cutline.artifacts.folder import read_json, read_manifest, write_json
from cutline.errors import CutlineError
from cutline.models.backbone import Backbone, BackboneSpec
from cutline.models.dce import DceSpec
from cutline.models.pretraining import OBJECTIVES, CaptionObjective, TokenClassification
from cutline.models.state import WEIGHTS, linear_layer, load_state, save_state
from cutline.models.text_head import HeadSpec

CLASSIFIER = "classifier.safetensors"
SNAPSHOTS = "snapshots"


def snapshot_name(step: int) -> str:
    return f"step-{step:09d}.safetensors"


def save_weights(model: Backbone | CaptionObjective, path: Path) -> None:
    save_state(model, path, "backbone." if isinstance(model, Backbone) else "")


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    backbone: BackboneSpec
    head: HeadSpec | None = None
    steps: int = 0
    snapshots: list[int] = field(default_factory=list)
    recipe: dict[str, Any] = field(default_factory=dict)  # the resolved settings, for the record
    dce: DceSpec | None = None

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
            return cls(path, backbone, HeadSpec(**head) if head else None, **config, dce=dce)
        except (KeyError, TypeError) as error:
            raise CutlineError(f"{path / 'config.json'}: damaged ({error})") from None

    def load_backbone(self, step: int | None = None) -> Backbone:
        """The final backbone, or its snapshot at `step`, in evaluation mode."""
        backbone = Backbone(self.backbone)
        file = self.path / WEIGHTS if step is None else self.path / SNAPSHOTS / snapshot_name(step)
        load_state(backbone, file, "backbone.")
        return backbone.eval()

    def load_model(self) -> CaptionObjective:
        """The backbone with its head, in evaluation mode."""
        if self.head is None:
            raise CutlineError(f"{self.path}: is a backbone alone, with no caption head")
        model = OBJECTIVES[self.head.objective](Backbone(self.backbone), self.head)
        if self.dce:
            model.add_dce(self.dce)
        load_state(model, self.path / WEIGHTS)
        return model.eval()

    def load_classifier(self) -> nn.Linear:
        """The layer from pooled features to classes: the starting weights' own, or to tokens."""
        if self.head and isinstance(model := self.load_model(), TokenClassification):
            return model.head
        if not (file := self.path / CLASSIFIER).exists():
            raise CutlineError(f"{self.path}: has no classifier; set classes: kmeans")
        return linear_layer(**safetensors.torch.load_file(file))
