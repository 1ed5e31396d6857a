import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from cutline.backbones import adapter
from cutline.backbones.text_map import TextMap, TextMapSpec, contrastive_loss
from cutline.core.vector_file import VectorFile


def unit(rows, width, seed):
    return F.normalize(torch.randn(rows, width, generator=torch.Generator().manual_seed(seed)))


def test_equal_captions_share_their_target_worked_by_hand():
    texts = torch.tensor([[1.0, 0], [1, 0], [0, 1]])
    twin, lone = math.log(2 + 1 / math.e), math.log(1 + 2 / math.e)
    assert contrastive_loss(texts, texts, 1, 0).item() == pytest.approx((2 * twin + lone) / 3)


@given(st.integers(2, 7), st.integers(0, 999), st.sampled_from([0.0, 0.05, 0.5]))
def test_the_loss_equals_its_sum_written_out(rows, seed, softness):
    images, texts, total = unit(rows, 6, seed), unit(rows, 6, seed + 1), 0
    for i in range(rows):
        alike = [math.exp(texts[i] @ t / softness) if softness else t is None for t in texts]
        alike[i] = alike[i] or 1
        for queries, keys in ((images, texts), (texts, images)):
            scores = [math.exp(queries[i] @ key / 0.2) for key in keys]
            total -= sum(
                a / sum(alike) * math.log(s / sum(scores))
                for a, s in zip(alike, scores, strict=True)
            )
    loss = contrastive_loss(images, texts, 0.2, softness).item()
    assert loss == pytest.approx(total / rows / 2, rel=1e-4, abs=1e-5)


def test_the_linear_baseline_equals_scikit_learns_ridge(tmp_path, monkeypatch):
    monkeypatch.setattr(adapter, "_PENALTIES", (0.1,))
    rng = np.random.default_rng(0)
    x, y = rng.normal(3, 2, (120, 9)).astype("f"), unit(60, 4, 0).numpy()
    features = VectorFile(tmp_path / "x", 120, [(np.arange(120), x)])  # two views a picture
    texts = VectorFile(tmp_path / "y", 60, [(np.arange(60), y)])
    text_map, weights = TextMap(9, TextMapSpec(4)).eval(), rng.uniform(0.2, 1, 60)
    adapter.standardise(text_map, features)
    adapter.fit_ridge(text_map, features, texts, weights)

    inputs = np.c_[(x - x.mean(0)) / text_map.feature_scale.numpy(), np.ones(120)]
    ridge = Ridge(0.1 * 2 * weights.sum(), fit_intercept=False)
    expected = ridge.fit(inputs, y.repeat(2, 0), weights.repeat(2)).predict(inputs)
    with torch.no_grad():
        np.testing.assert_allclose(text_map.plain()(torch.from_numpy(x)), expected, atol=1e-4)
