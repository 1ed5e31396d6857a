"""A backbone with each of the three caption objectives (Kern, section 2.3).

Batches hold `images`, (B, S, S, 3) bytes, and `tokens`, (B, T) padded on the right.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cutline.artifacts.vocabulary import FIRST_PIECE, PAD
from cutline.models.backbone import Backbone
from cutline.models.dce import DceHead, DceSpec
from cutline.models.objective import PAIRED, Batch, Objective
from cutline.models.text_head import HeadSpec, TextHead


class CaptionObjective(Objective):
    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__()
        self.backbone = backbone
        self.spec = spec

    def add_dce(self, spec: DceSpec) -> None:
        """Going beyond both papers: DCE on the pooled features, beside the caption loss."""
        self.dce = DceHead(self.backbone.width, self.spec.width, spec)

    def embed(self, batch: Batch) -> Tensor:
        return self.dce(self.backbone.pooled(batch["images"]))

    def contrast(self, vectors: Tensor, keys: Batch) -> dict[str, Tensor]:
        return self.dce.losses(vectors, keys[PAIRED])


class BiCaptioning(CaptionObjective):
    """Predict the caption from left to right, and from right to left."""

    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__(backbone, spec)
        self.head = TextHead(spec, backbone.width, decoders=2)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        cells = self.head.visual(self.backbone(batch["images"]))  # (B, R, H)
        directions = {"forward": batch["tokens"], "backward": reverse(batch["tokens"])}
        losses = {}
        for decoder, (name, tokens) in enumerate(directions.items()):
            states = self.head(cells, tokens[:, :-1], causal=True, decoder=decoder)
            targets = tokens[:, 1:]
            real = targets != PAD
            losses[name] = cross_entropy(self.head.logits(states[real]), targets[real])
        return losses

    def terms(self, batch: Batch) -> int:
        return int((batch["tokens"][:, 1:] != PAD).sum())


class MaskedLanguageModelling(CaptionObjective):
    """Predict hidden tokens. Batches also hold `targets`, which is padding where none is hidden."""

    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__(backbone, spec)
        self.head = TextHead(spec, backbone.width, decoders=1)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        cells = self.head.visual(self.backbone(batch["images"]))  # (B, R, H)
        states = self.head(cells, batch["tokens"], causal=False)
        hidden = batch["targets"] != PAD
        logits = self.head.logits(states[hidden])  # (M, V)
        total = cross_entropy(logits, batch["targets"][hidden], reduction="sum")
        return {"mlm": total / hidden.sum().clamp(min=1)}

    def terms(self, batch: Batch) -> int:
        return int((batch["targets"] != PAD).sum())


class TokenClassification(CaptionObjective):
    """Predict the caption's set of tokens from the pooled features, under one softmax."""

    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__(backbone, spec)
        self.head = nn.Linear(backbone.width, spec.vocab_size)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        log_p = self.head(self.backbone.pooled(batch["images"])).float().log_softmax(-1)  # (B, V)
        present = torch.zeros_like(log_p).scatter_(1, batch["tokens"], 1.0)
        present[:, :FIRST_PIECE] = 0
        return {"tokens": -((log_p * present).sum(1) / present.sum(1).clamp(min=1)).mean()}


OBJECTIVES: dict[str, type[CaptionObjective]] = {
    "bicaption": BiCaptioning,
    "mlm": MaskedLanguageModelling,
    "tokens": TokenClassification,
}


def reverse(tokens: Tensor) -> Tensor:
    """Reverse each row of (B, T), leaving its padding on the right."""
    lengths = (tokens != PAD).sum(1, keepdim=True)
    position = torch.arange(tokens.shape[1], device=tokens.device)
    return tokens.gather(1, torch.where(position < lengths, lengths - 1 - position, position))
