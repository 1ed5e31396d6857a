"""The transformer that reads a caption while attending to the picture (Kern, section 2.4.3)."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.backbones.vocabulary import PAD


@dataclass(frozen=True)
class HeadSpec:
    """The sizes and options of a backbone's pretraining heads."""

    objective: str
    vocab_size: int
    max_tokens: int
    width: int
    layers: int
    heads: int
    dropout: float
    init_std: float
    multi_label: bool = False
    temperature: float = 0.1  # of SimCLR


class TextHead(nn.Module):
    """Post-norm decoders that share the visual projection, the embeddings and the output layer."""

    def __init__(self, spec: HeadSpec, visual_width: int, decoders: int) -> None:
        super().__init__()
        self.visual = nn.Linear(visual_width, spec.width)
        self.words = nn.Embedding(spec.vocab_size, spec.width, padding_idx=PAD)
        self.positions = nn.Embedding(spec.max_tokens, spec.width)
        self.norm = nn.LayerNorm(spec.width, eps=1e-8)
        self.dropout = nn.Dropout(spec.dropout)
        layer = nn.TransformerDecoderLayer(
            spec.width, spec.heads, 4 * spec.width, spec.dropout, "gelu", batch_first=True
        )
        decoder = nn.TransformerDecoder(layer, spec.layers)
        for module in (self.visual, self.words, self.positions, decoder):
            for weight in module.parameters():
                if weight.dim() > 1:
                    nn.init.normal_(weight, std=spec.init_std)
        self.decoders = nn.ModuleList(copy.deepcopy(decoder) for _ in range(decoders))
        self.output_bias = nn.Parameter(torch.zeros(spec.vocab_size))

    def forward(self, cells: Tensor, tokens: Tensor, *, causal: bool, decoder: int = 0) -> Tensor:
        """Decode (B, T) tokens to (B, T, H) states, attending to (B, R, H) cells from `visual`."""
        length = tokens.shape[1]
        padding = tokens == PAD
        x = self.dropout(self.norm(self.words(tokens) + self.positions.weight[:length]))
        x = x.masked_fill(padding[..., None], 0)
        if not causal:
            return self.decoders[decoder](x, cells, tgt_key_padding_mask=padding)
        # Padding comes last, so hiding the future hides it too.
        future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)
        return self.decoders[decoder](x, cells, tgt_mask=future, tgt_is_causal=True)

    def states_at(self, cells: Tensor, tokens: Tensor, real: Tensor, decoder: int) -> Tensor:
        """Return the (M, H) causal states at the positions that the (B, T) mask `real` marks.

        Those positions must come first in each row. The result equals that of `forward`, but the
        linear layers skip the padding, which only attention sees.
        """
        rows = real.flatten().nonzero()[:, 0]
        x = self.words(tokens.flatten()[rows]) + self.positions(rows % tokens.shape[1])
        x = self.dropout(self.norm(x))

        def attend(block: Any, x: Tensor, memory: Tensor | None) -> Tensor:
            width = x.shape[1] if memory is not None else 3 * x.shape[1]
            weight, bias = block.in_proj_weight, block.in_proj_bias
            projected = F.linear(x, weight[:width], bias[:width])
            padded = projected.new_zeros(real.numel(), width).index_copy(0, rows, projected)
            parts = list(padded.unflatten(0, real.shape).split(x.shape[1], 2))
            if memory is not None:
                parts += F.linear(memory, weight[width:], bias[width:]).chunk(2, 2)
            query, key, value = (
                t.unflatten(2, (block.num_heads, -1)).transpose(1, 2) for t in parts
            )
            attended = F.scaled_dot_product_attention(
                query, key, value, None, block.dropout * self.training, is_causal=memory is None
            )
            return block.out_proj(
                attended.transpose(1, 2).flatten(0, 1).flatten(1).index_select(0, rows)
            )

        stack: Any = self.decoders[decoder]
        for layer in stack.layers:
            x = layer.norm1(x + layer.dropout1(attend(layer.self_attn, x, None)))
            x = layer.norm2(x + layer.dropout2(attend(layer.multihead_attn, x, cells)))
            wide = layer.dropout(F.gelu(layer.linear1(x)))
            x = layer.norm3(x + layer.dropout3(layer.linear2(wide)))
        return x

    def logits(self, states: Tensor) -> Tensor:
        """Map (..., H) states to (..., V) logits with the tied word embeddings."""
        return F.linear(states, self.words.weight, self.output_bias)

    def no_decay_parameters(self) -> list[nn.Parameter]:
        """Return the embedding's and decoders' norms and biases, which VirTex does not decay."""
        return [p for m in (self.norm, self.decoders) for p in m.parameters() if p.dim() == 1]
