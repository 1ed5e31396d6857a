"""Object detectors, from the hub or torchvision: they propose boxes and say what is in them."""

from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn

from cutline.backbones.network import TORCHVISION
from cutline.core.errors import CutlineError, fetching, suggest
from cutline.core.folders import read_json, write_json
from cutline.core.hub import load_pretrained
from cutline.encoders.quiet import quiet_transformers
from cutline.learn.weights_file import WEIGHTS, load_state, save_state

_EPSILONS = "epsilons.json"  # torchvision changes them for some weights, and no state holds them


class Detector(nn.Module):
    """The common interface of detectors from the hub and from torchvision."""

    classes: int  # with no background among them

    def forward(self, picture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Detect objects in (h, w, 3) bytes.

        Returns (N, 4) corners as fractions, (N,) confidences and (N, K) class scores.
        """
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        raise NotImplementedError


def check_detector(name: str) -> None:
    """Check a detector's name as far as possible without downloading it."""
    known = [TORCHVISION + n for n in torchvision.models.list_models(torchvision.models.detection)]
    known = [each for each in known if "keypoint" not in each]
    if name.startswith(TORCHVISION) and name not in known:
        raise CutlineError(f"'{name}' is no torchvision detector; {suggest(name, known)}")


def load_detector(name: str, saved: Path | None = None) -> Detector:
    """Fetch the detector, or read the copy that its `save` left in the folder `saved`."""
    check_detector(name)
    with fetching(f"the detector '{saved or name}'"):
        if name.startswith(TORCHVISION):
            return _Torchvision(name.removeprefix(TORCHVISION), saved).eval()
        return load_pretrained(str(saved or name), _Hub).eval()


class _Hub(Detector):
    """A detector like DETR, which gives a box and class logits for each of its queries."""

    def __init__(self, name: str, revision: str | None) -> None:
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        super().__init__()
        with quiet_transformers():
            self.net = AutoModelForObjectDetection.from_pretrained(name, revision=revision).float()
            self._processor = AutoImageProcessor.from_pretrained(name, revision=revision)
        self.classes = self.net.config.num_labels

    def forward(self, picture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs = self._processor(
            picture.cpu().numpy(), input_data_format="channels_last", return_tensors="pt"
        )
        outputs = self.net(**inputs.to(picture.device))
        logits = outputs.logits[0].float()
        has_background = logits.shape[1] > self.classes
        scores = logits.softmax(1)[:, :-1] if has_background else logits.sigmoid()
        boxes = torchvision.ops.box_convert(outputs.pred_boxes[0], "cxcywh", "xyxy")
        return boxes, scores.amax(1), nn.functional.normalize(scores, p=1)

    def save(self, folder: Path) -> None:
        with quiet_transformers():
            self.net.save_pretrained(folder)
            self._processor.save_pretrained(folder)


class _Torchvision(Detector):
    """A torchvision detector, which gives one class and its score for each box.

    The remaining probability is spread evenly over the other classes.
    """

    def __init__(self, name: str, saved: Path | None) -> None:
        super().__init__()
        weights = torchvision.models.get_model_weights(name).DEFAULT
        self.classes = len(weights.meta["categories"]) - 1
        self.net = torchvision.models.get_model(
            name, weights=None if saved else weights, weights_backbone=None
        )
        if saved:
            load_state(self.net, saved / WEIGHTS)
            for layer, epsilon in read_json(saved / _EPSILONS).items():
                self.net.get_submodule(layer).eps = max(epsilon, 1e-12)  # BatchNorm refuses 0

    def forward(self, picture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (detections,) = self.net([picture.permute(2, 0, 1) / 255])
        height, width, _ = picture.shape
        scores, labels = (
            detections["scores"][:, None],
            (detections["labels"][:, None] - 1).clamp(min=0),
        )
        rest = ((1 - scores) / (self.classes - 1)).expand(-1, self.classes)
        boxes = detections["boxes"] / torch.tensor([width, height] * 2, device=picture.device)
        return boxes, detections["scores"], rest.scatter(1, labels, scores)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        save_state(self.net, folder / WEIGHTS)
        norms = self.net.named_modules()
        write_json(
            folder / _EPSILONS, {n: layer.eps for n, layer in norms if hasattr(layer, "eps")}
        )
