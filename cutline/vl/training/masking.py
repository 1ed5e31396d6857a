"""Hide words and regions, as each family does. Randomness arrives as a generator."""

import numpy as np
import torch

from cutline.learn.objective import Batch
from cutline.vl.networks.pretraining import NO_TARGET
from cutline.vl.training.collate import NO_WORD
from cutline.vl.wordpieces import WordPieces


def pick(eligible: np.ndarray, draws: np.ndarray, share: float, at_least_one: bool) -> np.ndarray:
    """(B, N): the eligible places whose draw is under `share`, or else the row's lowest."""
    draws = np.where(eligible, draws, np.inf)
    lowest = draws.min(1, keepdims=True) if at_least_one else -1
    return eligible & ((draws < share) | (draws == lowest))


def mask_words(
    batch: Batch, pieces: WordPieces, share: float, whole_words: bool, rng: np.random.Generator
) -> tuple[Batch, torch.Tensor]:
    """The batch with its picks 80% masked, 10% replaced and 10% kept, and the (B, T) targets.

    UNITER picks word pieces, at least one a row. VL-BERT picks `whole_words`.
    """
    tokens, words = batch["tokens"].numpy(), batch["words"].numpy()
    if whole_words:
        by_word = rng.random((2, len(words), words.max() + 2))
        draws, fates = np.take_along_axis(by_word, words[None], 2)
    else:
        draws, fates = rng.random((2, *tokens.shape))
    picked = pick(words != NO_WORD, draws, share, at_least_one=not whole_words)
    others = rng.integers(pieces.size, size=tokens.shape)
    masked = np.select([~picked | (fates >= 0.9), fates < 0.8], [tokens, pieces.mask], others)
    targets = torch.from_numpy(np.where(picked, tokens, NO_TARGET))
    return batch | {"tokens": torch.from_numpy(masked)}, targets


def mask_regions(batch: Batch, task: str, share: float, rng: np.random.Generator) -> Batch:
    """Never the whole picture and, if the task is to name classes, only regions that have them.

    UNITER hides every pick, and makes at least one. VL-BERT's MVRC shows a tenth of its picks.
    """
    eligible = batch["is_region"].numpy().copy()
    eligible[:, 0] = False
    if "classes" in batch:
        eligible &= batch["classes"].numpy().any(2)
    draws, fates = rng.random((2, *eligible.shape))
    picked = pick(eligible, draws, share, at_least_one=task != "mvrc")
    hidden = picked & (fates < 0.9) if task == "mvrc" else picked
    return batch | {task: torch.from_numpy(picked), "hidden": torch.from_numpy(hidden)}
