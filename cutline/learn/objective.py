"""The interface between the train loop and a model."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

Batch = dict[str, Tensor]  # each tensor has one row an example
Step = Batch | list[Batch]  # what one update sees; the losses of several batches are summed

# The rows of a batch with any of these keys are each other's negatives, so its loss needs them all.
PAIRED = "paired"  # (2N,) picture numbers of N anchors and then their N positives
NO_NEGATIVES = "false"  # (B, B) marks the false negatives among pairs of events
TEXTS = "texts"  # (B, D) the sentence vector of each picture's captions
TWINS = "twins"  # (2N,) picture numbers of N views and then a second view of each
CONTRASTED = (PAIRED, NO_NEGATIVES, TEXTS, TWINS)


class Objective(nn.Module):
    """A model together with its losses."""

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return named losses, each a mean. The loop sums them and logs each."""
        raise NotImplementedError

    def terms(self, batch: Batch) -> int | Mapping[str, int]:
        """Count the terms that each loss averages over, which is a micro-batch's weight."""
        return len(next(iter(batch.values())))

    def compile_parts(self) -> None:
        """Run the costly passes through torch.compile. Key names do not change."""
        self.compile()
        self.embed = torch.compile(self.embed)  # type: ignore[method-assign]

    def embed(self, batch: Batch) -> Tensor:
        """Return (B, H) embeddings for any subset of the rows of a contrastive batch."""
        raise NotImplementedError

    def contrast(self, vectors: Tensor, keys: Batch) -> dict[str, Tensor]:
        """Return named losses from a whole batch's embeddings and its `CONTRASTED` tensors."""
        raise NotImplementedError
