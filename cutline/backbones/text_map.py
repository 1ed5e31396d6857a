"""A projection from backbone features into a frozen sentence encoder's space, and its loss."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class TextMapSpec:
    """The sizes and loss settings of a `TextMap`."""

    width: int  # of the sentence vectors
    hidden: int = 0  # with none, the map is linear
    dropout: float = 0.0
    adapter: bool = False  # the backbone was frozen, so the map's output is the model's features
    temperature: float = 0.1
    softness: float = 0.1
    blocks: Sequence[int] = ()  # of a ViT, read beside its pooled features


class TextMap(nn.Module):
    """A linear layer or an MLP from standardised picture features to sentence embeddings."""

    feature_mean: Tensor
    feature_scale: Tensor
    text_mean: Tensor  # subtracted, since what all train captions share identifies no picture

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
        """Project (B, C) features to (B, D) embeddings of unit length."""
        x = self.dropout((features.float() - self.feature_mean) / self.feature_scale)
        if self.spec.hidden:
            x = self.dropout(self.first(x))
        return F.normalize(self.last(x).float(), dim=-1)

    def texts(self, vectors: Tensor) -> Tensor:
        """Centre and renormalise sentence embeddings, for comparison with picture embeddings."""
        return F.normalize(vectors.float() - self.text_mean, dim=-1)

    @torch.no_grad()
    def plain(self) -> nn.Sequential:
        """Return equivalent standard layers, with the standardisation folded in.

        Their output is not yet scaled to unit length.
        """
        layers = copy.deepcopy(nn.Sequential(*self.first, self.last))
        first = layers[0]
        assert isinstance(first, nn.Linear)
        first.weight /= self.feature_scale
        first.bias.sub_(first.weight @ self.feature_mean)
        return layers


def contrastive_loss(images: Tensor, texts: Tensor, temperature: float, softness: float) -> Tensor:
    """Compute the symmetric picture-caption cross-entropy, with soft targets.

    A caption is a target for every picture whose own caption says the same, by the softmax of
    the captions' similarities. So two pictures of one thing are not pushed apart.

    Args:
        images: (B, D) of unit length.
        texts: (B, D) of unit length; row i is the caption of picture i.
    """
    text_similarity = texts @ texts.T  # (B, B)
    if softness:
        targets = (text_similarity / softness).softmax(1)
    else:
        targets = F.normalize(
            (text_similarity >= text_similarity.diagonal()[:, None] - 1e-4).float(), p=1, dim=1
        )
    logits = images @ texts.T / temperature
    return (F.cross_entropy(logits, targets) + F.cross_entropy(logits.T, targets)) / 2
