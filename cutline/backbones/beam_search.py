"""Beam search as VirTex decodes: summed log-probability, and no token twice in a row."""

from collections.abc import Callable

import torch
from torch import Tensor

from cutline.backbones.vocabulary import EOS, MASK, PAD, SOS, UNK


def beam_search(
    next_log_probs: Callable[[Tensor], Tensor],
    batch: int,
    max_tokens: int,
    beams: int = 5,
    continuations: int = 2,
    device: torch.device | None = None,
) -> list[list[int]]:
    """Return the likeliest tokens for each of `batch` pictures, without start and end tokens.

    Args:
        next_log_probs: Maps (B, K, T) prefixes, start token included, to (B, K, V).
        max_tokens: The longest sequence, counting start and end.
        continuations: How many children a beam may have after the first step.
    """
    tokens = torch.full((batch, 1, 1), SOS, device=device)  # (B, K, T)
    scores = torch.zeros(batch, 1, device=device)  # (B, K)
    for step in range(max_tokens - 2):
        last = tokens[..., -1:]
        if (last == EOS).all():
            break
        log_p = next_log_probs(tokens).float().scatter(2, last, -torch.inf)  # (B, K, V)
        log_p[..., [PAD, UNK, SOS, MASK]] = -torch.inf
        stay = torch.full_like(log_p[0, 0], -torch.inf)  # a finished beam repeats EOS at no cost
        stay[EOS] = 0
        log_p = torch.where(last == EOS, stay, log_p)
        if step == 0:
            log_p[..., EOS] = -torch.inf  # no caption is empty
        children = min(continuations if step else beams, log_p.shape[2])
        gain, child = log_p.topk(children)  # (B, K, N)
        candidates = (scores[..., None] + gain).flatten(1)  # (B, K * N)
        scores, chosen = candidates.topk(min(beams, candidates.shape[1]))
        parents = tokens.take_along_dim((chosen // children)[..., None], 1)
        tokens = torch.cat([parents, child.flatten(1).gather(1, chosen)[..., None]], 2)
    return [[token for token in row if token != EOS] for row in tokens[:, 0, 1:].tolist()]
