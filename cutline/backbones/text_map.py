"""From a backbone's features to a frozen sentence encoder's space, and the loss that trains it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class TextMapSpec:
    width: int  # of the sentence vectors
    hidden: int = 0  # with none, the map is linear
    dropout: float = 0.0
    adapter: bool = False  # the backbone was frozen, so the map's output is the model's features
    temperature: float = 0.1
    softness: float = 0.1
    blocks: Sequence[int] = ()  # of a ViT, read beside its pooled features


class TextMap(nn.Module):
    feature_mean: Tensor
    feature_scale: Tensor
    text_mean: Tensor  # of the train captions, which all share much that tells no picture apart

    def __init__(self, inputs: int, spec: TextMapSpec) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("feature_mean", torch.zeros(inputs))
        self.register_buffer("feature_scale", torch.ones(inputs))
        self.register_buffer("text_mean", torch.zeros(spec.width))
        hidden = [nn.Linear(inputs, spec.hidden), nn.GELU()] if spec.hidden else []
        self.first = nn.Sequential(*hidden)
        self.last = nn.Linear(spec.hidden or inputs, spec.width)
        self.dropout = nn.Dropout(spec.dropout)

    def forward(self, features: Tensor) -> Tensor:
        """(B, C) to (B, D) of unit length."""
        x = self.dropout((features.float() - self.feature_mean) / self.feature_scale)
        if self.spec.hidden:
            x = self.dropout(self.first(x))
        return F.normalize(self.last(x).float(), dim=-1)

    def texts(self, vectors: Tensor) -> Tensor:
        """The encoder's unit vectors, as pictures are compared with them."""
        return F.normalize(vectors.float() - self.text_mean, dim=-1)

    @torch.no_grad()
    def plain(self) -> nn.Sequential:
        """Stock layers with the same output, before it is scaled to unit length."""
        layers = copy.deepcopy(nn.Sequential(*self.first, self.last))
        first = layers[0]
        assert isinstance(first, nn.Linear)
        first.weight /= self.feature_scale
        first.bias.sub_(first.weight @ self.feature_mean)
        return layers


def contrastive_loss(images: Tensor, texts: Tensor, temperature: float, softness: float) -> Tensor:
    """Cross-entropy from pictures to captions and back, with soft targets.

    A caption is a target for every picture whose own caption says the same, by the softmax of
    the captions' similarities. So two pictures of one thing are not pushed apart.

    Args:
        images: (B, D) of unit length.
        texts: (B, D) of unit length; row i is the caption of picture i.
    """
    alike = texts @ texts.T  # (B, B)
    if softness:
        targets = (alike / softness).softmax(1)
    else:
        targets = F.normalize((alike >= alike.diagonal()[:, None] - 1e-4).float(), p=1, dim=1)
    logits = images @ texts.T / temperature
    return (F.cross_entropy(logits, targets) + F.cross_entropy(logits.T, targets)) / 2
