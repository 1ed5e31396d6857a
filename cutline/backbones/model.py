"""A backbone with its objectives: the three of Kern (section 2.3), and those that go beyond them.

Batches hold `images`, (B, S, S, 3) bytes, and `tokens`, (B, T) padded on the right.
"""

from collections.abc import Mapping

from torch import Tensor

from cutline.backbones.network import Backbone
from cutline.backbones.objectives.head import heads_of
from cutline.backbones.objectives.simclr import ProjectionHead, simclr_loss
from cutline.backbones.text_head import HeadSpec
from cutline.backbones.text_map import TextMap, TextMapSpec, contrastive_loss
from cutline.learn.dce import DceHead, DceSpec
from cutline.learn.objective import PAIRED, TEXTS, TWINS, Batch, Objective


class CaptionObjective(Objective):
    """A backbone with one head per pretraining objective.

    `weights` maps each objective to its loss weight, and defaults to the objective in `spec`. That
    objective's head is stored under the name `head`.
    """

    def __init__(
        self, backbone: Backbone, spec: HeadSpec, weights: Mapping[str, float] | None = None
    ) -> None:
        super().__init__()
        self.backbone, self.spec = backbone, spec
        self.weights = dict(weights or {spec.objective: 1.0})
        self.heads = {name: head(backbone, spec) for name, head in heads_of(self.weights).items()}
        for name, head in self.heads.items():
            self.add_module("head" if name == spec.objective else f"{name}_head", head)
        if "simclr" in self.weights:
            self.projection = ProjectionHead(backbone.pooled_width)

    def add_dce(self, spec: DceSpec) -> None:
        """Add a DCE head on the pooled features, which neither paper does."""
        self.dce = DceHead(self.backbone.pooled_width, self.spec.width, spec)

    def add_text_map(self, spec: TextMapSpec) -> TextMap:
        self.text_map = TextMap(self.backbone.read_width(spec.blocks), spec)
        return self.text_map

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        losses, unmodified = dict[str, Tensor](), None
        for name, head in self.heads.items():
            if (modified_images := head.modified_images(batch)) is None:
                features = unmodified = unmodified or self.backbone.grid_and_pooled(batch["images"])
            else:
                features = self.backbone.grid_and_pooled(modified_images)
            losses |= {
                k: self.weights[name] * loss for k, loss in head.losses(*features, batch).items()
            }
        return losses

    def terms(self, batch: Batch) -> dict[str, int]:
        return {k: count for head in self.heads.values() for k, count in head.terms(batch).items()}

    def embed(self, batch: Batch) -> Tensor:
        """Embed a contrastive batch. For an adapter, it holds cached `features`, not pictures."""
        pooled = batch["features"] if "features" in batch else self.backbone.pooled(batch["images"])
        if TWINS in batch:
            return self.projection(pooled)
        return self.text_map(pooled) if TEXTS in batch else self.dce(pooled)

    def contrast(self, vectors: Tensor, keys: Batch) -> dict[str, Tensor]:
        if PAIRED in keys:
            return self.dce.losses(vectors, keys[PAIRED])
        if TWINS in keys:
            loss = simclr_loss(vectors, keys[TWINS], self.spec.temperature)
            return {"simclr": self.weights["simclr"] * loss}
        spec, texts = self.text_map.spec, self.text_map.texts(keys[TEXTS])
        loss = contrastive_loss(vectors, texts, spec.temperature, spec.softness)
        return {"contrastive": self.weights["contrastive"] * loss}
