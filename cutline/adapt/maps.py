"""Fit a mix's CCA projections (its maps) to the train pairs, in closed form."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from cutline.adapt.cca import fit_cca
from cutline.adapt.mix import CENTRING, NAMES, SHORT, SHORT_TOKENS, UNCENTRING_SCALE, Mix, MixSpec
from cutline.adapt.pairs import CHUNK, CachedFeatures, CaptionedSplit
from cutline.core.chunks import in_chunks

COMPONENTS = 250  # which makes the default model's vectors 1,024 wide
WORDS = 4096  # the most tokens in the bag of tokens that CCA reads
# Divided by the number of pictures, each gives CCA's ridge as a share of its side's variance.
PICTURE_RIDGE, TEXT_RIDGE = 3.0, 1.0
_SAMPLE = 5000  # the most pictures that the means are taken over, and that divide the ridge


def fit_maps(
    train: CaptionedSplit, encoded: CachedFeatures, phrases: Sequence[str], bank: int
) -> Mix:
    """Build a mix, and fit its CCA between pictures and captions.

    Its weights and its bank, which has room for `bank` captions, are left for `WeightSearch`.
    """
    base, sample = encoded.cache.base, train.first(_SAMPLE)
    counts, lengths = Counter[int](), list[int]()
    for chunk in in_chunks(train.texts, CHUNK):
        for tokens in base.windows.tokens(chunk):
            counts.update(set(tokens))
            lengths.append(len(tokens))
    words = [token for token, count in counts.most_common(WORDS) if count > 1]
    pictures = encoded.pictures(sample.ids, tuned=False)
    width, means = pictures.vectors.shape[1], pictures.means.shape[1]
    spec = MixSpec(
        width=width,
        means=means,
        components=min(COMPONENTS, width),
        vocabulary=len(base.tokenizer),
        words=len(words),
        bank=bank,
        long_tokens=max(SHORT_TOKENS + 4, int(np.quantile(lengths, 0.25))),
        tuned=bool(encoded.tops),
        gated=True,
        uncentring_scale=UNCENTRING_SCALE,
    )
    mix = Mix(spec)
    mix.slots[words] = torch.arange(1, len(words) + 1, dtype=torch.int32)
    mix.idf[:] = torch.tensor([math.log(len(lengths) / counts[token]) for token in words])
    mix.picture_mean[:] = torch.cat([pictures.vectors.mean(0), pictures.means.mean(0)])
    mix.picture_scale[:] = torch.cat([torch.ones(width), pictures.means.std(0).clamp(min=1e-6)])
    parts = (encoded.texts(chunk, tuned=False).vectors for chunk in in_chunks(sample.texts, CHUNK))
    mix.text_mean[:] = sum(part.sum(0) for part in parts) / len(sample.texts)

    def rows() -> Iterator[tuple[Tensor, Tensor]]:
        for chunk in in_chunks(zip(train.owners, train.texts, strict=True), CHUNK):
            picture_features = encoded.pictures(
                [train.ids[owner] for owner, _ in chunk], tuned=False
            )
            texts = encoded.texts([text for _, text in chunk], tuned=False)
            yield mix.picture_inputs(picture_features), mix.text_inputs(texts)

    ridges = PICTURE_RIDGE / len(sample), TEXT_RIDGE / len(sample)
    cca = fit_cca(rows(), spec.components, *ridges)
    mix.picture_map[:], mix.text_map[:] = cca.x_map, cca.y_map
    mix.picture_offset[:] = cca.x_mean @ cca.x_map
    mix.centres[:] = torch.cat([mix.text_mean, cca.y_mean @ cca.y_map])
    if phrases:
        mix.centres[[SHORT, NAMES]] = mix.uncentred(encoded.texts(phrases, tuned=False)).mean(0)
    mix.centres[:, :width] *= CENTRING
    return mix
