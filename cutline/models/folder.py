"""The model folder: config, weights and tokenizer, enough to work anywhere on its own."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from cutline.artifacts.folder import read_json, read_manifest, write_json
from cutline.errors import CutlineError
from cutline.models.backbone import Backbone, BackboneSpec
from cutline.models.pretraining import OBJECTIVES, CaptionObjective
from cutline.models.text_head import HeadSpec

WEIGHTS = "model.safetensors"
SNAPSHOTS = "snapshots"


def portable_state(module: nn.Module, prefix: str = "") -> dict[str, Tensor]:
    """A module's state in the form that safetensors stores."""
    return {key: t.cpu().contiguous() for key, t in module.state_dict(prefix=prefix).items()}


def snapshot_name(step: int) -> str:
    return f"step-{step:09d}.safetensors"


def save_weights(model: Backbone | CaptionObjective, path: Path) -> None:
    state = portable_state(model, "backbone." if isinstance(model, Backbone) else "")
    # Not save_file, which makes a file that only its owner can read.
    path.write_bytes(safetensors.torch.save(state))


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    backbone: BackboneSpec
    head: HeadSpec | None = None
    steps: int = 0
    snapshots: list[int] = field(default_factory=list)
    recipe: dict[str, Any] = field(default_factory=dict)  # the resolved settings, for the record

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
            return cls(path, backbone, HeadSpec(**head) if head else None, **config)
        except (KeyError, TypeError) as error:
            raise CutlineError(f"{path / 'config.json'}: damaged ({error})") from None

    def load_backbone(self, step: int | None = None) -> Backbone:
        """The final backbone, or its snapshot at `step`, in evaluation mode."""
        backbone = Backbone(self.backbone)
        file = self.path / WEIGHTS if step is None else self.path / SNAPSHOTS / snapshot_name(step)
        _load(backbone, file, "backbone.")
        return backbone.eval()

    def load_model(self) -> CaptionObjective:
        """The backbone with its head, in evaluation mode."""
        if self.head is None:
            raise CutlineError(f"{self.path}: is a backbone alone, with no caption head")
        model = OBJECTIVES[self.head.objective](Backbone(self.backbone), self.head)
        _load(model, self.path / WEIGHTS, "")
        return model.eval()


def _load(module: nn.Module, file: Path, prefix: str) -> None:
    try:
        state = safetensors.torch.load_file(file)
        module.load_state_dict(
            {key.removeprefix(prefix): t for key, t in state.items() if key.startswith(prefix)}
        )
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise CutlineError(f"{file}: missing or damaged ({error!s:.200})") from None
