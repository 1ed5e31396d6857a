"""What the train loop asks of a model."""

from torch import Tensor, nn

Batch = dict[str, Tensor]  # each tensor has one row an example


class Objective(nn.Module):
    """A model together with its losses."""

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Named losses, each a mean. The loop sums them and logs each."""
        raise NotImplementedError

    def terms(self, batch: Batch) -> int:
        """How many terms the means cover, which is a micro-batch's weight within its batch."""
        return len(next(iter(batch.values())))
