"""The two towers of SigLIP or CLIP, in a form whose last blocks can be cut off and run alone.

A tower is the picture encoder or the text encoder: a stem that embeds patches or tokens,
transformer blocks, and a pooling head. Its top is its last blocks with the head, and `states` are
the hidden states between two blocks.
"""

import copy
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FAMILIES = ("siglip", "siglip2", "clip")  # as transformers names them


class Pass(NamedTuple):
    """The outputs of one forward pass through a tower."""

    vectors: Tensor  # (B, D) of unit length
    means: Tensor  # (B, 2H) the mean hidden state at 3/6 and at 5/6 of the depth
    states: Tensor  # (B, T, H) the hidden states that enter the last blocks


class Top(nn.Module):
    """Transformer blocks, and the head that makes one vector of their tokens.

    Args:
        causal: For CLIP's text tower, whose tokens see only those before them.
    """

    def __init__(self, blocks: nn.ModuleList, head: nn.Module, causal: bool = False) -> None:
        super().__init__()
        self.blocks, self.head = blocks, head
        self.options = {"is_causal": True} if causal else {}

    def forward(self, states: Tensor, mask: Tensor | None = None) -> Tensor:
        """Map (B, T, H) states to (B, D) unit vectors. `mask` is 0 on a text's padding."""
        for block in self.blocks:
            states = block(states, None, **self.options)
        return F.normalize(self.head(states, mask).float())


class Tower(Top):
    """A whole encoder: a stem, all the blocks and the head."""

    def __init__(self, stem: nn.Module, encoder: Any, head: nn.Module, causal: bool) -> None:
        super().__init__(encoder.layers, head, causal)
        self.stem = stem
        self.width: int = encoder.config.hidden_size

    def run(self, inputs: Tensor, mask: Tensor | None = None, last: int = 0) -> Pass:
        """Run the whole tower, and keep the hidden states that enter its `last` blocks."""
        states, depth = self.stem(inputs), len(self.blocks)
        kept, means = states, []
        for number, block in enumerate(self.blocks, 1):
            states = block(states, None, **self.options)
            if number == depth - last:
                kept = states
            for share in (3, 5):  # sixths of the depth
                if number == max(1, depth * share // 6):
                    means.append(F.layer_norm(states, states.shape[-1:]).mean(1))
        return Pass(F.normalize(self.head(states, mask)), torch.cat(means, 1), kept)

    def in_boxes(self, images: Tensor, cover: Tensor) -> Tensor:
        """Pool the patches in each box into (B, R, D) unit vectors.

        A box over the whole picture gives the picture's own vector.

        Args:
            cover: (B, R, P) the share of each patch that lies in each box.
        """
        states = self.stem(images)
        for block in self.blocks:
            states = block(states, None)
        assert isinstance(self.head, _Head)
        return F.normalize(self.head.in_boxes(states, cover).float(), dim=-1)

    def top(self, last: int) -> Top:
        """A copy of the `last` blocks and the head."""
        blocks = self.blocks[len(self.blocks) - last :]
        return copy.deepcopy(Top(blocks, self.head, bool(self.options)))


class _Head(nn.Module):
    """Pools a tower's hidden states into one vector.

    `reads` says which tokens: `all` (SigLIP's attention pooling), the `first` (CLIP's class token),
    the `last` (SigLIP's text), or the one at the `end` of a text, before its padding (CLIP's text).
    """

    def __init__(self, norm: nn.Module, project: nn.Module, reads: str) -> None:
        super().__init__()
        self.norm, self.project, self.reads = norm, project, reads

    def forward(self, states: Tensor, mask: Tensor | None) -> Tensor:
        if self.reads == "end":
            assert mask is not None
            ends = (mask.sum(1) - 1).clamp(min=0)[:, None, None]
            states = states.gather(1, ends.expand(-1, 1, states.shape[2]))[:, 0]
        elif self.reads != "all":
            states = states[:, 0 if self.reads == "first" else -1]
        return self.project(self.norm(states))

    def in_boxes(self, states: Tensor, cover: Tensor) -> Tensor:
        """Pool the patches in each box into (B, R, D) vectors.

        SigLIP's pooling attends within each box. CLIP has none, so its patches are averaged.
        """
        if self.reads == "first":
            means = F.normalize(cover, p=1, dim=-1) @ states[:, 1:]  # (B, R, H)
            is_whole = (cover > 1 - 1e-4).all(-1, keepdim=True)
            return self.project(self.norm(torch.where(is_whole, states[:, :1], means)))
        pool: Any = self.project
        states, probes = self.norm(states), pool.probe.expand(*cover.shape[:2], -1)
        bias = cover.log().repeat_interleave(pool.attention.num_heads, 0)
        seen = pool.attention(probes, states, states, attn_mask=bias, need_weights=False)[0]
        return seen + pool.mlp(pool.layernorm(seen))


class _SquarePatches(nn.Module):
    """The stem of SigLIP 2's NaFlex models, which cuts a square picture into their patches."""

    def __init__(self, embeddings: Any) -> None:
        super().__init__()
        self.patch, self.position = embeddings.patch_embedding, embeddings.position_embedding
        self.side = embeddings.patch_size

    def forward(self, images: Tensor) -> Tensor:
        cut = images.unfold(2, self.side, self.side).unfold(3, self.side, self.side)
        patches = cut.permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2)  # (B, T, 3 * side**2)
        places, side = self.position.weight, cut.shape[2]
        if len(places) != side**2:
            grid = places.T.unflatten(1, (math.isqrt(len(places)), -1))[None]
            places = F.interpolate(grid, (side, side), mode="bilinear", antialias=True)
            places = places.flatten(2).mT
        return self.patch(patches) + places


class _AnySize(nn.Module):
    """A stem that interpolates its position embeddings to the size of the picture."""

    def __init__(self, embeddings: nn.Module) -> None:
        super().__init__()
        self.embeddings = embeddings

    def forward(self, images: Tensor) -> Tensor:
        return self.embeddings(images, interpolate_pos_encoding=True)


def towers_of(model: Any, any_size: bool = False) -> tuple[Tower, Tower]:
    """Split a transformers model into its picture tower and its text tower.

    The first takes normalised (B, 3, S, S) pictures, and the second (B, T) token ids.
    """
    vision, text, family = model.vision_model, model.text_model, model.config.model_type
    stem = _AnySize(vision.embeddings) if any_size else vision.embeddings
    if family == "clip":
        stem = nn.Sequential(stem, vision.pre_layrnorm)
        picture_head = _Head(vision.post_layernorm, model.visual_projection, "first")
        text_head = _Head(text.final_layer_norm, model.text_projection, "end")
    else:
        stem = _SquarePatches(vision.embeddings) if family == "siglip2" else stem
        picture_head = _Head(vision.post_layernorm, vision.head, "all")
        text_head = _Head(text.final_layer_norm, text.head, "last")
    return (
        Tower(stem, vision.encoder, picture_head, causal=False),
        Tower(text.embeddings, text.encoder, text_head, causal=family == "clip"),
    )
