from itertools import pairwise, product

import torch
from hypothesis import given
from hypothesis import strategies as st

from cutline.backbones.beam_search import beam_search
from cutline.backbones.vocabulary import EOS, SOS

WORDS = (5, 6, 7)


def language(table):
    """A model whose next token depends on the picture, the position and the last token."""
    picture = torch.arange(len(table))[:, None]
    return lambda prefixes: table[picture, prefixes.shape[2] - 1, prefixes[..., -1]]


@given(st.integers(0, 10_000))
def test_a_wide_beam_finds_what_brute_force_does(seed):
    logits = torch.randn(2, 4, 8, 8, generator=torch.Generator().manual_seed(seed))
    table = (2 * logits).log_softmax(-1)

    def score(picture, words):
        tokens = [SOS, *words, EOS][:5]  # a caption of the greatest length ends for free
        return sum(table[picture, t, a, b] for t, (a, b) in enumerate(pairwise(tokens)))

    captions = [list(words) for n in range(1, 5) for words in product(WORDS, repeat=n)]
    captions = [words for words in captions if all(a != b for a, b in pairwise(words))]
    expected = [max(captions, key=lambda words, p=p: score(p, words)) for p in range(2)]
    assert beam_search(language(table), 2, max_tokens=6, beams=64, continuations=8) == expected


def test_a_beam_recovers_where_greedy_does_not():
    table = torch.full((1, 3, 8, 8), 1e-9)
    table[0, 0, SOS, 5], table[0, 0, SOS, 6] = 0.6, 0.4
    table[0, 1, 5, EOS], table[0, 1, 6, EOS] = 0.5, 1.0
    assert beam_search(language(table.log()), 1, 5, beams=1) == [[5]]
    assert beam_search(language(table.log()), 1, 5, beams=2) == [[6]]
