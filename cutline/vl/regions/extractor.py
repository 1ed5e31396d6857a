"""An extractor: boxes from a grid, a detector or the data set, and a network's features for them.

Every kind pools its features in the same way, so a data set's own boxes can join any of them.
"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from cutline.backbones.network import Backbone, BackboneSpec
from cutline.core.folders import read_json, read_manifest, write_json
from cutline.learn.weights_file import WEIGHTS, load_state, save_state
from cutline.pictures.resize import fit_sides
from cutline.vl.regions.artifact import WHOLE, PictureRegions
from cutline.vl.regions.detectors import Detector, load_detector
from cutline.vl.regions.imported import most_confident
from cutline.vl.regions.patches import PatchFeatures
from cutline.vl.regions.pooling import pool_regions
from cutline.vl.regions.settings import ExtractorSettings

KIND = "region extractor"
EMBEDDER = "embedder"  # the folder within
NO_BOXES = np.zeros((0, 4), np.float32)


def grid_boxes(cells: int) -> np.ndarray:
    """Return the boxes of a square grid as fractions, row by row."""
    corners = [(x, y, x + 1, y + 1) for y in range(cells) for x in range(cells)]
    return np.array(corners, np.float32) / cells


class RegionExtractor(nn.Module):
    """Proposes boxes in a picture, and computes a feature and class scores for each."""

    def __init__(self, settings: ExtractorSettings, backbone: Backbone | PatchFeatures) -> None:
        super().__init__()
        self.settings, self.backbone = settings, backbone
        if isinstance(backbone, PatchFeatures):
            self.sides = backbone.side, backbone.side
        else:
            short_side = settings.short_side or backbone.spec.image_size
            self.sides = short_side, settings.long_side or 2 * short_side
        self.classifier: nn.Linear | None = None
        self.detector: Detector | None = None

    def write(self, folder: Path) -> None:
        """Save the extractor.

        An embedder from the hub is saved only by name, since every finetuned model gets a copy of
        this folder.
        """
        config: dict[str, Any] = {
            "settings": self.settings.model_dump(),
            "sides": self.sides,
            "classes": self.classifier.out_features if self.classifier else 0,
        }
        if isinstance(self.backbone, PatchFeatures):
            config["revision"] = self.backbone.embedder.revision
            config["width"] = self.classifier.in_features if self.classifier else 0
            if self.settings.embedder_folder:
                self.backbone.embedder.save(folder / EMBEDDER)
        else:
            config["backbone"] = asdict(self.backbone.spec)
        write_json(folder / "config.json", config)
        save_state(self._stored(), folder / WEIGHTS)
        if self.detector:
            self.detector.save(folder / "detector")

    @classmethod
    def read(cls, folder: Path) -> "RegionExtractor":
        read_manifest(folder, KIND)
        config = read_json(folder / "config.json")
        settings = ExtractorSettings(**config["settings"])
        if settings.embedder:
            model = str(folder / EMBEDDER) if settings.embedder_folder else settings.embedder
            extractor = cls(settings, PatchFeatures(model, settings.short_side, config["revision"]))
            width = config["width"]
        else:
            backbone = Backbone(BackboneSpec(**config["backbone"]))
            extractor, width = cls(settings, backbone), backbone.width
        if config["classes"]:
            extractor.classifier = nn.Linear(width, config["classes"])
        load_state(extractor._stored(), folder / WEIGHTS)
        if settings.detector:
            extractor.detector = load_detector(settings.detector, folder / "detector")
        return extractor.eval()

    def _stored(self) -> nn.Module:
        parts = {"backbone": self.backbone, "classifier": self.classifier}
        return nn.ModuleDict(
            {k: v for k, v in parts.items() if isinstance(v, Backbone | nn.Linear)}
        )

    @torch.no_grad()
    def forward(
        self, images: Sequence[Image.Image], given: Sequence[np.ndarray]
    ) -> list[PictureRegions]:
        """Return each picture's regions. `given` holds its annotated boxes, as (N, 4) fractions."""
        proposed = list(map(self._propose, images))
        boxes = [
            np.concatenate([WHOLE, annotated, proposals])
            for annotated, (proposals, _) in zip(given, proposed, strict=True)
        ]
        if isinstance(self.backbone, PatchFeatures):
            pooled = self.backbone(images, list(map(self._tensor, boxes)))
        else:
            pictures = [self._tensor(fit_sides(image, *self.sides)) for image in images]
            pooled = pool_regions(self.backbone, pictures, list(map(self._tensor, boxes)))
        regions = []
        for annotated, corners, features, (_, detected) in zip(
            given, boxes, pooled, proposed, strict=True
        ):
            if self.classifier:
                classes = self.classifier(features).softmax(1).cpu().numpy()
            else:
                classes = np.pad(detected, [(1 + len(annotated), 0), (0, 0)])
            regions.append(PictureRegions(corners, features.cpu().numpy(), classes, len(annotated)))
        return regions

    def _propose(self, image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        """Return (N, 4) boxes, and their (N, K) classes if those come from the detector."""
        if not self.detector:
            boxes = grid_boxes(self.settings.grid) if self.settings.kind == "grid" else NO_BOXES
            return boxes, boxes[:, :0]
        detections = self.detector(self._tensor(np.array(image)))
        boxes, confidence, classes = (each.cpu().numpy() for each in detections)
        kept = most_confident(confidence, self.settings)
        classes = classes if self.settings.class_source == "detector" else classes[:, :0]
        return boxes[kept].clip(0, 1), classes[kept]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(next(self.parameters()).device)
