"""The pretraining losses that both families share: masked language modelling, and DCE.

A batch names its tasks by its keys. `mlm` and `text_mlm` are (B, T) true tokens, `mrfr`, `mrc`,
`mrc_kl` and `mvrc` are (B, R) masks of the regions scored, and `itm` is (B,) whether a row matches.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.learn.dce import DceHead, DceSpec
from cutline.learn.objective import PAIRED, Batch, Objective
from cutline.vl.networks.encoder import JointEncoder, block, initialise

NO_TARGET = -1


class Pretraining(Objective):
    """A joint encoder with its MLM head and optional DCE head. Each family adds its others."""

    def __init__(self, net: JointEncoder) -> None:
        super().__init__()
        self.net = net
        self.word_block = initialise(block(net.spec))
        self.word_bias = nn.Parameter(torch.zeros(net.spec.vocab_size))
        self.dce: DceHead | None = None

    def add_dce(self, spec: DceSpec) -> None:
        """Add the DCE head. Call this last, so that an ablation starts from equal weights."""
        self.dce = DceHead(self.net.spec.width, self.net.spec.width, spec)

    def pooled(self, summary: Tensor) -> Tensor:
        """Return the embedding of a picture-text pair in a model with no DCE head."""
        return summary

    def embed(self, batch: Batch) -> Tensor:
        state = self.net.summary(batch)
        return self.dce(state) if self.dce else F.normalize(self.pooled(state).float(), dim=-1)

    def contrast(self, vectors: Tensor, keys: Batch) -> dict[str, Tensor]:
        assert self.dce
        return self.dce.losses(vectors, keys[PAIRED])

    def word_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """Compute the MLM loss.

        `states` holds only the target positions, so no other logits are computed.
        """
        logits = F.linear(self.word_block(states), self.net.words.weight, self.word_bias)  # (M, V)
        return mean(F.cross_entropy(logits, targets[targets != NO_TARGET], reduction="none"))

    def terms(self, batch: Batch) -> dict[str, int]:
        counts: dict[str, int] = {
            k: int((batch[k] != NO_TARGET).sum()) for k in ("mlm", "text_mlm") if k in batch
        }
        counts |= {k: int(batch[k].sum()) for k in ("mrfr", "mrc", "mrc_kl", "mvrc") if k in batch}
        return counts | dict.fromkeys(("itm", "wra"), len(batch["tokens"]))


def mean(losses: Tensor) -> Tensor:
    """Return the mean loss, or zero if there is none, as for a picture with no regions to mask."""
    return losses.float().sum() / max(1, losses.numel())
