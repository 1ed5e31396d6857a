"""Masked language modelling, given the picture (Kern, section 2.3)."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from cutline.backbones.network import Backbone
from cutline.backbones.objectives.head import Head, pad
from cutline.backbones.text_head import HeadSpec, TextHead
from cutline.backbones.vocabulary import FIRST_PIECE, MASK, PAD
from cutline.learn.objective import Batch


class MaskedLanguageModelling(TextHead, Head):
    """The head that predicts masked tokens. `targets` is padding wherever no token is masked."""

    def __init__(self, backbone: Backbone, spec: HeadSpec) -> None:
        super().__init__(spec, backbone.width, decoders=1)

    @staticmethod
    def targets(
        rows: Sequence[list[int]], rngs: Sequence[np.random.Generator], share: float, vocab: int
    ) -> Batch:
        hidden = [mask(row, share, vocab, rng) for row, rng in zip(rows, rngs, strict=True)]
        return dict(zip(("masked", "targets"), map(pad, zip(*hidden, strict=True)), strict=True))

    def losses(self, grid: Tensor, pooled: Tensor, batch: Batch) -> dict[str, Tensor]:
        states = self(self.visual(grid), batch["masked"], causal=False)
        hidden = batch["targets"] != PAD
        logits = self.logits(states[hidden])  # (M, V)
        total = cross_entropy(logits, batch["targets"][hidden], reduction="sum")
        return {"mlm": total / hidden.sum().clamp(min=1)}

    def terms(self, batch: Batch) -> dict[str, int]:
        return {"mlm": int((batch["targets"] != PAD).sum())}


def mask(
    tokens: Sequence[int], share: float, vocab_size: int, rng: np.random.Generator
) -> tuple[list[int], list[int]]:
    """Hide tokens as VirTex does, and return the input with its targets.

    Of the picks, 85% are masked, 10% replaced and 5% kept, and a lone pick is always masked.
    Unlike in BERT, only the masked ones are targets.
    """
    inputs, targets = list(tokens), [PAD] * len(tokens)
    inner = len(tokens) - 2
    picks = 1 + rng.permutation(inner)[: math.ceil(round(share * inner, 9))]
    for position in picks:
        draw = rng.random()
        if draw < 0.85 or len(picks) == 1:
            inputs[position], targets[position] = MASK, tokens[position]
        elif draw < 0.95:
            inputs[position] = int(rng.integers(FIRST_PIECE, vocab_size))
    return inputs, targets
