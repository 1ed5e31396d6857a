"""A linear classifier on a frozen backbone, as an objective for the train loop."""

from typing import Self

from torch import Tensor, nn

from cutline.backbones.encoder import ImageEncoder
from cutline.learn.objective import Batch, Objective


class LinearProbe(Objective):
    """A linear classifier on a frozen backbone, trained with cross-entropy."""

    def __init__(self, backbone: ImageEncoder, classes: int) -> None:
        super().__init__()
        self.backbone = backbone.requires_grad_(False)
        self.linear = nn.Linear(backbone.width, classes)
        nn.init.normal_(self.linear.weight, std=0.01)
        nn.init.zeros_(self.linear.bias)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.eval()  # its BatchNorm statistics are frozen too
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.linear(self.backbone(batch["images"])["features"])
        return {"probe": nn.functional.cross_entropy(logits, batch["labels"])}
