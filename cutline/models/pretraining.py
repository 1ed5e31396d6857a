"""A backbone with its objectives: the three of Kern (section 2.3), contrast with text, and DCE.

Batches hold `images`, (B, S, S, 3) bytes, and `tokens`, (B, T) padded on the right.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cutline.artifacts.vocabulary import FIRST_PIECE, PAD
from cutline.models.backbone import Backbone
from cutline.models.dce import DceHead, DceSpec
from cutline.models.objective import PAIRED, TEXTS, Batch, Objective
from cutline.models.text_head import HeadSpec, TextHead
from cutline.models.text_map import TextMap, TextMapSpec, contrastive_loss


class Captioning(TextHead):
    """Predict the caption from left to right, and from right to left."""

    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__(spec, backbone.width, decoders=2)

    def losses(self, grid: Tensor, pooled: Tensor, batch: Batch) -> dict[str, Tensor]:
        cells = self.visual(grid)  # (B, R, H)
        directions = {"forward": batch["tokens"], "backward": reverse(batch["tokens"])}
        losses = {}
        for decoder, (name, tokens) in enumerate(directions.items()):
            targets = tokens[:, 1:]
            real = targets != PAD
            states = self.states_at(cells, tokens[:, :-1], real, decoder)
            losses[name] = cross_entropy(self.logits(states), targets[real])
        return losses

    def terms(self, batch: Batch) -> dict[str, int]:
        return dict.fromkeys(("forward", "backward"), int((batch["tokens"][:, 1:] != PAD).sum()))


class MaskedLanguageModelling(TextHead):
    """Predict `targets`, which is padding where `masked` hides no token."""

    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__(spec, backbone.width, decoders=1)

    def losses(self, grid: Tensor, pooled: Tensor, batch: Batch) -> dict[str, Tensor]:
        states = self(self.visual(grid), batch["masked"], causal=False)
        hidden = batch["targets"] != PAD
        logits = self.logits(states[hidden])  # (M, V)
        total = cross_entropy(logits, batch["targets"][hidden], reduction="sum")
        return {"mlm": total / hidden.sum().clamp(min=1)}

    def terms(self, batch: Batch) -> dict[str, int]:
        return {"mlm": int((batch["targets"] != PAD).sum())}


class TokenClassification(nn.Linear):
    """Predict the caption's set of tokens from the pooled features, under one softmax."""

    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__(backbone.pooled_width, spec.vocab_size)

    def losses(self, grid: Tensor, pooled: Tensor, batch: Batch) -> dict[str, Tensor]:
        log_p = self(pooled).float().log_softmax(-1)  # (B, V)
        present = torch.zeros_like(log_p).scatter_(1, batch["tokens"], 1.0)
        present[:, :FIRST_PIECE] = 0
        return {"tokens": -((log_p * present).sum(1) / present.sum(1).clamp(min=1)).mean()}

    def terms(self, batch: Batch) -> dict[str, int]:
        return {"tokens": len(batch["tokens"])}


Head = Captioning | MaskedLanguageModelling | TokenClassification
HEADS: dict[str, type[Head]] = {
    "bicaption": Captioning,
    "mlm": MaskedLanguageModelling,
    "tokens": TokenClassification,
}


class CaptionObjective(Objective):
    """`weights` names the objectives. With none, it is the one of `spec`, which is under `head`."""

    def __init__(
        self, backbone: Backbone, spec: HeadSpec, weights: Mapping[str, float] | None = None
    ) -> None:
        super().__init__()
        self.backbone, self.spec = backbone, spec
        self.weights = dict(weights or {spec.objective: 1.0})
        self.heads = {name: HEADS[name](backbone, spec) for name in HEADS if name in self.weights}
        for name, head in self.heads.items():
            self.add_module("head" if name == spec.objective else f"{name}_head", head)

    def add_dce(self, spec: DceSpec) -> None:
        """Going beyond both papers: DCE on the pooled features."""
        self.dce = DceHead(self.backbone.pooled_width, self.spec.width, spec)

    def add_text_map(self, spec: TextMapSpec) -> TextMap:
        self.text_map = TextMap(self.backbone.read_width(spec.blocks), spec)
        return self.text_map

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        grid, pooled = self.backbone.both(batch["images"])
        return {
            key: self.weights[name] * loss
            for name, head in self.heads.items()
            for key, loss in head.losses(grid, pooled, batch).items()
        }

    def terms(self, batch: Batch) -> dict[str, int]:
        return {k: count for head in self.heads.values() for k, count in head.terms(batch).items()}

    def embed(self, batch: Batch) -> Tensor:
        """For an adapter, the batch holds cached `features` in place of pictures."""
        pooled = batch["features"] if "features" in batch else self.backbone.pooled(batch["images"])
        return self.text_map(pooled) if TEXTS in batch else self.dce(pooled)

    def contrast(self, vectors: Tensor, keys: Batch) -> dict[str, Tensor]:
        if PAIRED in keys:
            return self.dce.losses(vectors, keys[PAIRED])
        spec, texts = self.text_map.spec, self.text_map.texts(keys[TEXTS])
        loss = contrastive_loss(vectors, texts, spec.temperature, spec.softness)
        return {"contrastive": self.weights["contrastive"] * loss}


def reverse(tokens: Tensor) -> Tensor:
    """Reverse each row of (B, T), leaving its padding on the right."""
    lengths = (tokens != PAD).sum(1, keepdim=True)
    position = torch.arange(tokens.shape[1], device=tokens.device)
    return tokens.gather(1, torch.where(position < lengths, lengths - 1 - position, position))
