"""A mix falls back on its base for pictures and words that are unlike its training data."""

import pytest
import torch
from torch.nn import functional as F

from cutline.adapt.mix import UNCENTRING_SCALE, Mix, MixSpec, PictureFeatures, TextFeatures

WIDTH = 16


def random_mix(gated):
    torch.manual_seed(0)
    sizes = {"vocabulary": 20, "words": 6, "bank": 9, "long_tokens": 10, "tuned": True}
    mix = Mix(MixSpec(WIDTH, 8, 5, **sizes, gated=gated, uncentring_scale=UNCENTRING_SCALE))
    for name in ("picture_map", "text_map", "bank", "class_centre", "picture_mean", "centres"):
        getattr(mix, name).normal_(0, 0.05)
    for name in ("picture_scale", "weights", "hubness", "idf"):
        getattr(mix, name).uniform_(0.5, 1)
    return mix


def scores(mix, tokens, names=False):
    """The mix's (texts, pictures) scores and the base's, each standardised for every text."""
    torch.manual_seed(1)
    pictures, tuned, texts = (F.normalize(torch.randn(count, WIDTH)) for count in (40, 40, 3))
    vectors = mix.pictures(mix.picture_parts(PictureFeatures(pictures, torch.randn(40, 8), tuned)))
    queries = mix.texts(
        TextFeatures(texts, texts.flip(1), torch.arange(tokens).expand(3, -1)), names
    )
    assert torch.allclose(mix.base_texts(texts) @ vectors.T, texts @ pictures.T, atol=1e-5)
    return [F.layer_norm(each, [40], eps=0) for each in (queries @ vectors.T, texts @ pictures.T)]


@pytest.mark.parametrize("tokens", [2, 8, 15])
@pytest.mark.parametrize("closed", ["pictures", "words"])
def test_a_closed_gate_ranks_as_the_base_does(tokens, closed):
    mix = random_mix(gated=True)
    assert not torch.allclose(*scores(mix, tokens), atol=0.1)
    if closed == "pictures":
        mix.gate_cosines[:] = torch.tensor([2.0, 3.0])
        assert torch.allclose(*scores(mix, tokens, names=True), atol=1e-3)
    else:
        mix.known.zero_()
    assert torch.allclose(*scores(mix, tokens), atol=1e-3)


def test_open_gates_change_nothing_and_half_open_ones_keep_the_norm():
    mix = random_mix(gated=True)
    assert torch.allclose(scores(mix, 8)[0], scores(random_mix(gated=False), 8)[0], atol=1e-3)
    mix.gate_cosines[:] = torch.tensor([-0.3, 0.3])
    assert not torch.allclose(scores(mix, 8)[0], scores(random_mix(gated=False), 8)[0], atol=0.1)


def test_known_and_unknown_words_score_on_one_scale():
    """A search has one threshold for both. Real texts lie close to their mean, as these do."""
    mix, mean = random_mix(gated=True), F.normalize(torch.randn(WIDTH), dim=0)
    mix.weights[:], mix.centres[:] = torch.tensor([1.0, 0, 0, 0]), 0
    mix.centres[:, :WIDTH] = 0.45 * mean
    subjects = torch.randn(3, WIDTH)
    subjects = F.normalize(subjects - (subjects @ mean)[:, None] * mean)
    texts = F.normalize(mean + 0.3 * subjects)
    pictures = mix.pictures(mix.picture_parts(PictureFeatures(subjects, subjects[:, :8], subjects)))
    features = TextFeatures(texts, texts, torch.arange(2).expand(3, -1))
    known = (mix.texts(features) @ pictures.T).diagonal()
    mix.known.zero_()
    unknown = (mix.texts(features) @ pictures.T).diagonal()
    # The base's cosine is 0.287. Centring raises it to 0.287 / 0.584, by a factor of 1.71.
    assert (known / unknown).tolist() == pytest.approx([1.71] * 3, rel=0.12)
