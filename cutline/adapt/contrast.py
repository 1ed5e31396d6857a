"""The contrastive loss that tunes the top (the last blocks and the head) of both towers."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cutline.encoders.towers import Top
from cutline.learn.objective import TEXTS, Batch, Objective

LOGIT_SCALE = 50.0


class Contrast(Objective):
    def __init__(self, picture: Top, text: Top) -> None:
        super().__init__()
        self.picture, self.text = picture, text

    def embed(self, batch: Batch) -> Tensor:
        """Return (B, 2D): each pair's picture vector, followed by its text vector."""
        pictures = self.picture(batch["patches"].float())
        return torch.cat([pictures, self.text(batch["tokens"].float(), batch["mask"])], 1)

    def contrast(self, vectors: Tensor, keys: Batch) -> dict[str, Tensor]:
        """Symmetric InfoNCE. Pairs with the same caption are not each other's negatives."""
        pictures, texts = vectors.chunk(2, 1)
        same = (keys[TEXTS][:, None] == keys[TEXTS]).all(2).fill_diagonal_(False)  # (B, B)
        logits = (LOGIT_SCALE * texts @ pictures.T).masked_fill(same, -torch.inf)
        targets = torch.arange(len(logits), device=logits.device)
        return {
            "contrastive": (F.cross_entropy(logits, targets) + F.cross_entropy(logits.T, targets))
            / 2
        }
