"""The encoder that both families share: one post-norm BERT stack over text and regions.

A batch holds these, each padded on the right. With no regions, the encoder is plain BERT.

- `tokens`, `segments`, `is_token`: (B, T). `refers`: (B, T) the region that a word names, or 0.
- `boxes`: (B, R, 4) corners as fractions. `features`: (B, R, D). Region 0 is the whole picture.
- `is_region`: (B, R). `hidden`: (B, R) regions to mask, if any are.
- `pixels`: (B, h, w, 3) and `sizes`: (B, 2), for a model that computes its own features.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.learn.objective import Batch

SEGMENTS = 4
TEXT_KEYS = ("tokens", "segments", "is_token", "refers")


@dataclass(frozen=True)
class JointSpec:
    """The architecture of a joint encoder of text and regions."""

    family: str
    vocab_size: int
    positions: int
    width: int
    layers: int
    heads: int
    inner: int  # the feed-forward width
    epsilon: float  # of LayerNorm
    feature_width: int
    classes: int = 0  # of regions
    background: bool = False  # whether class 0 is the background
    backbone: dict[str, Any] | None = None  # a BackboneSpec, for a model that runs on pixels
    readout: str = "first"  # what stands for a sequence: [CLS], or the `mean` of its tokens


class Layer(nn.Module):
    """One post-norm transformer layer."""

    def __init__(self, spec: JointSpec) -> None:
        super().__init__()
        self._heads = spec.heads
        self.attend = nn.Linear(spec.width, 3 * spec.width)  # queries, keys and values
        self.merge = nn.Linear(spec.width, spec.width)
        self.first_norm = nn.LayerNorm(spec.width, spec.epsilon)
        self.widen = nn.Linear(spec.width, spec.inner)
        self.narrow = nn.Linear(spec.inner, spec.width)
        self.second_norm = nn.LayerNorm(spec.width, spec.epsilon)
        self.dropout = nn.Dropout()

    def forward(self, x: Tensor, real: Tensor, wanted: Tensor | None = None) -> Tensor:
        """Map (B, S, H) to the same shape or, if only some positions are `wanted`, to (M, H)."""
        query, key, value = self.attend(x).unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(
            query, key, value, real[:, None, None], self.dropout.p * self.training
        )
        attended = attended.transpose(1, 2).flatten(2)  # (B, S, H)
        if wanted is not None:
            x, attended = x[wanted], attended[wanted]
        x = self.first_norm(x + self.dropout(self.merge(attended)))
        return self.second_norm(x + self.dropout(self.narrow(F.gelu(self.widen(x)))))


class JointEncoder(nn.Module):
    """The transformer over text and regions. Each family defines how its input is embedded."""

    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, spec: JointSpec) -> None:
        super().__init__()
        self.spec = spec
        self.words = nn.Embedding(spec.vocab_size, spec.width)
        self.positions = nn.Embedding(spec.positions, spec.width)
        self.segments = nn.Embedding(SEGMENTS, spec.width)
        self.norm = nn.LayerNorm(spec.width, spec.epsilon)
        self.dropout = nn.Dropout()
        self.layers = nn.ModuleList(Layer(spec) for _ in range(spec.layers))
        self.pooler = nn.Linear(spec.width, spec.width)
        self.feature_dropout = 0.0
        self.hidden_feature = nn.Parameter(torch.zeros(spec.feature_width))
        self.register_buffer("feature_mean", torch.zeros(spec.feature_width))
        self.register_buffer("feature_scale", torch.ones(spec.feature_width))

    def inputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the (B, S, H) input, text first, and the mask of its unpadded positions."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        """Return every position's final state, (B, S, H)."""
        x, real = self.inputs(batch)
        for layer in self.layers:
            x = layer(x, real)
        return x

    def states_at(
        self, batch: Batch, tokens: Tensor | None, regions: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the final states at the marked (B, T) tokens and (B, R) regions, in row order.

        The last layer skips three quarters of its work everywhere else.
        """
        x, real = self.inputs(batch)
        length, wanted = batch["tokens"].shape[1], torch.zeros_like(real)
        if tokens is not None:
            wanted[:, :length] = tokens
        if regions is not None:
            wanted[:, length : length + regions.shape[1]] = regions
        for layer in self.layers[:-1]:
            x = layer(x, real)
        states = self.layers[-1](x, real, wanted)  # (M, H)
        is_token = wanted.nonzero()[:, 1] < length
        return states[is_token], states[~is_token]

    def summary(self, batch: Batch) -> Tensor:
        """Return the (B, H) pooled state of each sequence."""
        return self.summary_of(self.states_at(batch, self.read(batch))[0], batch)

    def read(self, batch: Batch) -> Tensor:
        """Return the (B, T) mask of the tokens whose final states are pooled into the summary."""
        return batch["is_token"] if self.spec.readout == "mean" else token_at(batch, 0)

    def summary_of(self, states: Tensor, batch: Batch) -> Tensor:
        """Pool the (M, H) states of the tokens that `read` marks into (B, H)."""
        if self.spec.readout != "mean":
            return states
        read = self.read(batch)
        padded = states.new_zeros(*read.shape, states.shape[1]).index_put((read,), states)
        return padded.sum(1) / read.sum(1, keepdim=True)

    def pool(self, summary: Tensor) -> Tensor:
        """Apply BERT's pooler, which was trained on [CLS] only, unless the readout is `mean`."""
        return summary if self.spec.readout == "mean" else self.pooler(summary).tanh()

    def text(self, batch: Batch) -> Tensor:
        tokens = batch["tokens"]
        places = self.positions.weight[: tokens.shape[1]]
        return self.words(tokens) + places + self.segments(batch["segments"])

    def standardised(self, features: Tensor) -> Tensor:
        return (features.float() - self.feature_mean) / self.feature_scale

    def stored_features(self, batch: Batch, averaged: Tensor) -> Tensor:
        """Return the (B, R, D) region features, with a learned vector in place of masked ones.

        In the (B,) rows `averaged`, the whole picture is the mean of the regions that are not
        hidden, as its own feature would give the hidden ones away.
        """
        hidden = hidden_regions(batch)
        features = F.dropout(
            self.standardised(batch["features"]), self.feature_dropout, self.training
        )
        features = torch.where(hidden[..., None], self.hidden_feature, features)
        shown = (batch["is_region"] & ~hidden)[:, 1:, None]
        mean = (features[:, 1:] * shown).sum(1) / shown.sum(1).clamp(min=1)
        whole = torch.where(averaged[:, None], mean, features[:, 0])
        return torch.cat([whole[:, None], features[:, 1:]], 1)


def token_at(batch: Batch, place: int | Tensor) -> Tensor:
    """Return a (B, T) mask of one position per row: a number for all rows, or a (B, 1) tensor."""
    tokens = batch["tokens"]
    return (torch.arange(tokens.shape[1], device=tokens.device) == place).expand_as(tokens)


def hidden_regions(batch: Batch) -> Tensor:
    return batch.get("hidden", torch.zeros_like(batch["is_region"]))


def for_each_text(regions: Tensor, batch: Batch) -> Tensor:
    """Repeat each picture's row for its texts, which are several in a multiple choice."""
    texts = len(batch["tokens"]) // len(regions)
    return regions if texts == 1 else regions.repeat_interleave(texts, 0)


def initialise(module: nn.Module) -> nn.Module:
    """Initialise linear and embedding layers as BERT does."""
    for part in module.modules():
        if isinstance(part, nn.Linear | nn.Embedding):
            nn.init.normal_(part.weight, std=0.02)
        if isinstance(part, nn.Linear):
            nn.init.zeros_(part.bias)
    return module


def set_dropout(module: nn.Module, share: float) -> None:
    for part in module.modules():
        if isinstance(part, nn.Dropout):
            part.p = share


def block(spec: JointSpec) -> nn.Sequential:
    """Build the transform that precedes each of BERT's output layers."""
    return nn.Sequential(
        nn.Linear(spec.width, spec.width), nn.GELU(), nn.LayerNorm(spec.width, spec.epsilon)
    )
