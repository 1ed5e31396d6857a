import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cutline.core.intervals import mean_over_groups
from cutline.dynamics import evaluate as events
from cutline.dynamics.causality import CausalityModel
from cutline.dynamics.dcs import Similarity, unit
from cutline.dynamics.deltas import DeltaTerm, terms
from cutline.dynamics.events import EventPairs
from cutline.dynamics.negatives import FalseNegatives
from cutline.dynamics.settings import CausalitySettings
from cutline.dynamics.train import learn_w
from cutline.learn.optimizer import Recipe, rate_factor


def pairs_of(earlier, later, sequence=None, now=None):
    both = np.ones(len(earlier), bool)
    sequence = range(len(earlier)) if sequence is None else sequence
    return EventPairs(
        *map(np.array, (earlier, later, sequence)), *(map(np.array, now) if now else (both, both))
    )


def test_the_loss_worked_by_hand_and_with_a_false_negative_masked():
    batch = {"earlier": torch.eye(2), "later": torch.eye(2), "false": torch.zeros(2, 2, dtype=bool)}

    def loss(model):
        return model.contrast(model.embed(batch), batch)["causality"].item()

    assert loss(CausalityModel(2, 0.5, False)) == pytest.approx(math.log(1 + math.exp(-2)))
    batch["false"] = torch.ones(2, 2, dtype=bool)
    assert loss(CausalityModel(2, 0.5, False)) == 0
    assert loss(CausalityModel(2, 0.5, True)) == pytest.approx(math.log(2))


@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=1, max_size=12))
def test_false_negatives_are_those_of_one_sequence_one_sentence_or_a_true_pair(rows):
    pairs, true = pairs_of(*zip(*rows, strict=True)), {row[:2] for row in rows}
    expected = [[s == t or a == d or (a, d) in true for _, d, t in rows] for a, _, s in rows]
    assert FalseNegatives(pairs, 6).mask(pairs, pairs).tolist() == expected


@given(st.integers(0, 2**32))
def test_the_papers_deltas_are_equation_6(seed):
    rng = np.random.default_rng(seed)
    w, x = rng.random((4, 4)), unit(rng.random((9, 4)))
    before, now, after = x[:3], x[3:6], x[6:]
    roles = [False] * 3 + [True] * 3, [True] * 3 + [False] * 3
    back, ahead = terms(w, x, pairs_of(range(6), range(3, 9), now=roles))
    for term, lengths, causality in (
        (back, np.linalg.norm(now @ w.T, axis=1), np.diag(before @ w @ now.T)),
        (ahead, np.linalg.norm(now @ w, axis=1), np.diag(now @ w @ after.T)),
    ):
        assert term.weight("mean_of_ratios") == pytest.approx(np.mean(lengths / causality) ** 2)
        assert term.weight("ratio_of_means") == pytest.approx(
            (lengths.mean() / causality.mean()) ** 2
        )


def test_one_pair_with_f_near_zero_rules_only_the_papers_estimator():
    term = DeltaTerm(
        np.ones(1000), np.array([0.25] * 999 + [1e-6]), np.arange(1000), np.zeros(1000)
    )
    assert term.weight("ratio_of_means") == pytest.approx(16, rel=0.01)
    assert term.weight("mean_of_ratios") > 1e6


def test_a_picture_counts_once_however_many_befores_it_has():
    term = DeltaTerm(np.array([1.0, 2, 3, 10]), np.ones(4), np.zeros(4), np.array([5, 5, 5, 6]))
    for estimator in ("mean_of_ratios", "ratio_of_means"):
        assert term.weight(estimator) == pytest.approx(((2 + 10) / 2) ** 2)


def test_recall_is_what_drawing_the_other_candidates_gives(monkeypatch):
    monkeypatch.setattr(events, "CANDIDATES", 30)
    rng = np.random.default_rng(0)
    x = unit(np.tile(rng.normal(size=(200, 8)), (2, 1)) + rng.normal(size=(400, 8)))
    pairs = pairs_of(range(200), range(200, 400))
    scores = x[:200] @ x[200:].T
    ranks = [
        (rng.choice(np.delete(scores[i], i), 29, replace=False) >= scores[i, i]).sum()
        for i in list(range(200)) * 50
    ]
    recalls = events.recalls(np.eye(8), x, pairs, FalseNegatives(pairs, 400))
    for k in (1, 10):
        assert recalls[f"recall@{k}"].mean() == pytest.approx(
            np.mean(np.array(ranks) < k), abs=0.01
        )


def test_w_learns_a_hidden_rule_that_the_identity_cannot():
    rng = np.random.default_rng(0)
    earlier = unit(rng.normal(size=(1200, 16)))
    x = np.concatenate([earlier, np.roll(earlier, 1, axis=1)]).astype(np.float32)
    pairs = pairs_of(range(1200), range(1200, 2400))
    w = learn_w(x, pairs.take(slice(900)), CausalitySettings(epochs=20, batch_size=128, lr=0.03))
    held_out, negatives = pairs.take(slice(900, None)), FalseNegatives(pairs, 2400)
    assert events.recalls(w, x, held_out, negatives)["recall@1"].mean() > 0.9
    assert events.recalls(np.eye(16), x, held_out, negatives)["recall@1"].mean() < 0.05
    assert events.in_order(w, x, held_out).mean() > 0.95
    assert events.in_order(np.eye(16), x, held_out).tolist() == [0.5] * 300


def test_context_agreement_worked_by_hand():
    """Two stories of three. The first has two befores, of which one is the second story's."""
    x = np.eye(6, dtype=np.float32)
    pairs = pairs_of([0, 1, 2, 0, 3], [2, 2, 4, 3, 5], sequence=[0, 0, 0, 1, 1])
    agreement, sequences = events.context_agreement(Similarity(), x, pairs)
    assert agreement["dcs"].tolist() == [0.25, 0.25] and sequences.tolist() == [0, 1]
    assert events.context_agreement(Similarity(), x, pairs.take(slice(3))) is None


def test_an_interval_over_groups_is_not_narrowed_by_repeats_within_them():
    values = np.random.default_rng(0).normal(size=400)
    estimate = mean_over_groups(np.repeat(values, 10), np.repeat(np.arange(400), 10))
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    perfect = mean_over_groups(np.ones(40), np.arange(40) // 4)
    assert perfect == pytest.approx((1, 10 / (10 + 1.96**2), 1, 40), abs=1e-4)  # Wilson's


def test_the_papers_schedule_takes_a_tenth_at_each_step():
    factors = [
        rate_factor(step, Recipe(400, milestones=(100, 200, 300))) for step in (0, 99, 100, 399)
    ]
    assert factors == pytest.approx([1, 1, 0.1, 0.001])
