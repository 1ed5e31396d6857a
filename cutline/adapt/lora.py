"""Tune the last blocks of both towers with LoRA, on the cached hidden states that enter them."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from cutline.adapt.contrast import Contrast
from cutline.adapt.mix import window_weights
from cutline.adapt.pairs import CachedFeatures, CaptionedSplit
from cutline.adapt.settings import AdaptSettings
from cutline.encoders.towers import Top
from cutline.learn.callbacks import ProgressBar
from cutline.learn.hardware import hardware_for
from cutline.learn.loop import train
from cutline.learn.objective import TEXTS, Batch
from cutline.learn.optimizer import Group, Recipe

# The names of the linear layers that get LoRA.
# The pooling head's attention is left out, as it reads its layers' weights without calling them.
_TUNED = r".*(self_attn\.\w+_proj|fc\d|head\.project)"


class StateBatches:
    """Training batches of cached hidden states, each determined by its step and the seed.

    A pair is a random half of a picture's patches, and one window of one of its captions.
    """

    def __init__(
        self, pairs: CaptionedSplit, encoded: CachedFeatures, settings: AdaptSettings
    ) -> None:
        self._pairs, self._encoded, self._settings = pairs, encoded, settings
        self._size = min(settings.lora.batch_size, len(pairs))
        self._per_epoch = len(pairs) // self._size

    def __len__(self) -> int:
        return self._settings.lora.epochs * self._per_epoch

    def __getitem__(self, step: int) -> Batch:
        pairs, cache, seed = self._pairs, self._encoded.cache, self._settings.seed
        epoch, place = divmod(step, self._per_epoch)
        order = np.random.default_rng([seed, 0, epoch]).permutation(len(pairs))
        rows, rng = (
            order[place * self._size :][: self._size],
            np.random.default_rng([seed, 1, step]),
        )
        texts = [pairs.captions[row][rng.integers(len(pairs.captions[row]))] for row in rows]
        windows = np.stack(
            [_draw_window(text_windows, rng) for text_windows in cache.base.windows.of(texts)]
        )
        keys = list(map(cache.key, windows))
        patches = cache.read([self._encoded.keys[pairs.ids[row]] for row in rows], "states")
        draws = rng.random(patches.shape[:2])
        draws[:, 0] = -1  # always keep token 0, which is CLIP's class token
        kept = torch.from_numpy(draws.argsort(1)[:, : math.ceil(patches.shape[1] / 2)])
        return {
            "patches": patches.take_along_dim(kept[..., None], 1),
            "tokens": cache.read(keys, "states"),
            "mask": torch.from_numpy(windows[:, 1]),
            TEXTS: cache.read(keys, "vectors"),
        }


def _draw_window(windows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw one window of a text, in proportion to its weight in the text's vector."""
    weights = window_weights(torch.from_numpy(windows[None, :, 1].sum(2)))[0].double().numpy()
    return windows[rng.choice(len(windows), p=weights / weights.sum())]


def tune(
    pairs: CaptionedSplit, encoded: CachedFeatures, settings: AdaptSettings, folder: Path
) -> tuple[Top, Top]:
    """Tune the last blocks and head of each tower, and return both with LoRA merged in.

    `folder` keeps the checkpoint.
    """
    from peft import LoraConfig, LoraModel  # slow to import

    network, lora = encoded.cache.base.network, settings.lora
    model = Contrast(*(t.top(settings.blocks) for t in (network.picture_tower, network.text_tower)))
    names = [n for n, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    torch.manual_seed(settings.seed)
    config = LoraConfig(
        r=lora.rank,
        lora_alpha=lora.rank,
        target_modules=[n for n in names if re.fullmatch(_TUNED, n)],
    )
    wrapped = LoraModel(model, config, "default")  # changes `model` in place
    batches = StateBatches(pairs, encoded, settings)
    steps = len(batches)
    train(
        model,
        [Group([p for p in model.parameters() if p.requires_grad], lora.lr, 0.05)],
        batches,
        Recipe(steps, "adamw", warmup_steps=steps // 7, clip=1.0, seed=settings.seed),
        replace(hardware_for(max(2, 96 // settings.blocks)), workers=0),  # they share a cache
        checkpoint=folder / "checkpoint.safetensors",
        callbacks=[ProgressBar(steps)],
    )
    wrapped.merge_and_unload()
    model.eval().requires_grad_(False)
    return model.picture, model.text
