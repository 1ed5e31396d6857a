"""Read and write the self-contained folder of a pretrained or finetuned vision-language model."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cutline.core.errors import CutlineError
from cutline.core.folders import read_json, read_manifest, write_json
from cutline.core.model_card import VL_KIND
from cutline.learn.dce import DceSpec
from cutline.learn.weights_file import WEIGHTS, load_state, save_state
from cutline.vl.networks.encoder import JointSpec
from cutline.vl.networks.pretraining import Pretraining
from cutline.vl.networks.task_model import TaskModel, TaskSpec
from cutline.vl.networks.uniter import UniterPretraining
from cutline.vl.networks.vlbert import VlBertPretraining

EXTRACTOR = "extractor"  # the folder within; a model of imported features has none


def build(spec: JointSpec, dce: DceSpec | None = None, wra: float = 0.1) -> Pretraining:
    """Build an untrained model of the spec's family, with its pretraining heads."""
    model = UniterPretraining(spec, wra) if spec.family == "uniter" else VlBertPretraining(spec)
    if dce:
        model.add_dce(dce)
    return model


@dataclass(frozen=True)
class VlFolder:
    """The configuration of a stored vision-language model."""

    path: Path
    net: JointSpec
    special_ids: dict[str, int]
    max_tokens: int
    max_regions: int
    sides: list[int] | None  # short and long, to which a model of pixels scales a picture
    dce: DceSpec | None = None
    task: TaskSpec | None = None
    recipe: dict[str, Any] = field(default_factory=dict)  # the resolved settings of pretraining

    def write(self, model: Pretraining | TaskModel) -> None:
        config = {key: value for key, value in asdict(self).items() if key != "path"}
        write_json(self.path / "config.json", config)
        save_state(model, self.path / WEIGHTS)

    @classmethod
    def read(cls, path: Path) -> "VlFolder":
        read_manifest(path, VL_KIND)
        config = read_json(path / "config.json")
        try:
            for key, kind in (("net", JointSpec), ("dce", DceSpec), ("task", TaskSpec)):
                config[key] = config[key] and kind(**config[key])
            return cls(path, **config)
        except (KeyError, TypeError) as error:
            raise CutlineError(f"{path / 'config.json'}: damaged ({error})") from None

    def load_pretrained(self) -> Pretraining:
        """Load the model with its pretraining heads, in evaluation mode."""
        model = build(self.net, self.dce)
        load_state(model, self.path / WEIGHTS)
        return model.eval()
