"""What the train loop asks of a model."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

Batch = dict[str, Tensor]  # each tensor has one row an example
Step = Batch | list[Batch]  # what one update sees; the losses of several batches are summed

# The rows of a batch with any of these keys are each other's negatives, so its loss needs them all.
PAIRED = "paired"  # N anchors and then their N positives; it numbers their pictures
NO_NEGATIVES = "false"  # (B, B) crossed pairs of events that are true as well
TEXTS = "texts"  # (B, D) the sentence vector of each picture's captions
TWINS = "twins"  # N views and then a second of each; it numbers their pictures
CONTRASTED = (PAIRED, NO_NEGATIVES, TEXTS, TWINS)


class Objective(nn.Module):
    """A model together with its losses."""

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Named losses, each a mean. The loop sums them and logs each."""
        raise NotImplementedError

    def terms(self, batch: Batch) -> int | Mapping[str, int]:
        """How many terms the means cover, which is a micro-batch's weight within its batch."""
        return len(next(iter(batch.values())))

    def compile_parts(self) -> None:
        """Run the costly passes through torch.compile. Key names do not change."""
        self.compile()
        self.embed = torch.compile(self.embed)  # type: ignore[method-assign]

    def embed(self, batch: Batch) -> Tensor:
        """(B, H) vectors for any rows of a contrasted batch."""
        raise NotImplementedError

    def contrast(self, vectors: Tensor, keys: Batch) -> dict[str, Tensor]:
        """Named losses over a whole contrasted batch, from its vectors and its `CONTRASTED`."""
        raise NotImplementedError
