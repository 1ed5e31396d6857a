import json
from functools import cache
from itertools import combinations, permutations

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cutline.core.errors import CutlineError
from cutline.core.outcomes import as_table
from cutline.core.results import Result
from cutline.core.summaries import difference, results_of
from cutline.corpus.recall import ranks
from cutline.vl.report.comparisons import Difference
from cutline.vl.task_sets import SEQUENCES
from cutline.vl.tasks import orders
from cutline.vl.tasks.downstream import derangement
from cutline.vl.tasks.event_order import from_neighbours
from cutline.vl.tasks.kinds import VqaTask
from cutline.vl.tasks.splits import split_items
from cutline.vl.tasks.vqa_accuracy import accuracy, normalise


def test_ranks_worked_by_hand_with_ties_as_misses():
    scores = np.array([[3, 1, 2, 0], [1, 1, 1, 1], [0, 5, 4, 9], [np.nan, 0, 0, 0]])
    right = np.array([[1, 0, 0, 0], [1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 0, 0]], bool)
    assert ranks(scores, right).tolist() == [0, 3, 1, 3]


@pytest.mark.parametrize(
    ("matches", "score"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1), (10, 1)]
)
def test_vqa_accuracy_leaves_each_answer_out(matches, score):
    assert accuracy("red", ["red"] * matches + ["blue"] * (10 - matches)) == pytest.approx(score)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("The Two dogs.", "2 dogs"),
        ("none", "0"),
        ("1,000", "1000"),
        ("3.5", "3.5"),
        ("t-shirt", "t shirt"),
        ("t-shirt - red", "tshirt red"),
        ("10:30", "10:30"),
        ("wont", "won't"),
        ("couldnt've", "couldn't've"),
        ("well were its", "well were its"),
    ],
)
def test_vqa_spelling(typed, expected):
    assert normalise(typed) == expected


def test_unanimous_answers_are_not_normalised_and_a_lone_one_ignores_case():
    assert (accuracy("Yes", ["yes"] * 10), accuracy("Yes", ["yes"] * 9 + ["no"])) == (0, 1)
    assert (accuracy("Table", ["table"]), accuracy("table", ["table, chair"])) == (1, 0)


def test_constant_answers_score_what_is_known_for_real_vqa_questions(real_data):
    notes = json.loads((real_data / "vqa2/v2_mscoco_val2014_annotations.json").read_text())
    answers = [[each["answer"] for each in note["answers"]] for note in notes["annotations"]]
    scores = [np.mean([accuracy(word, each) for each in answers]) for word in ("yes", "no")]
    assert scores == pytest.approx([0.2341, 0.2376], abs=5e-5)


def total(scores, order):
    return sum(scores[a, b] for a, b in combinations(order, 2))


@given(st.integers(1, 6), st.integers(0, 999))
def test_the_rebuilt_order_is_the_best_of_all(count, seed):
    scores = np.random.default_rng(seed).normal(size=(count, count))
    best = max(total(scores, order) for order in permutations(range(count)))
    assert total(scores, orders.best_order(scores)) == pytest.approx(best)


def test_a_cycle_is_broken_at_its_weakest_link():
    assert orders.best_order(np.array([[0, 0.1, 0], [0, 0, 0.9], [0.8, 0, 0]])) == [1, 2, 0]


def test_a_long_order_is_recovered_despite_a_few_wrong_pairs():
    places = np.random.default_rng(0).permutation(40)
    scores = np.sign(places - places[:, None]).astype(float)
    first, last = places.argmin(), places.argmax()
    scores[first, last], scores[last, first] = -1, 1
    assert places[orders.best_order(scores)].tolist() == list(range(40))


@given(*[st.lists(st.integers(0, 3), max_size=6).map(tuple)] * 2)
def test_edit_distance_equals_its_definition(first, second):
    @cache
    def plain(a, b):
        if not a or not b:
            return len(a) + len(b)
        return min(plain(a[1:], b) + 1, plain(a, b[1:]) + 1, plain(a[1:], b[1:]) + (a[0] != b[0]))

    assert orders.edit_distance(first, second) == plain(first, second)


def test_events_come_from_the_neighbouring_pictures():
    pages = [
        {
            "id": t,
            "image_id": t.upper(),
            "split": "val",
            "text": t,
            "sequence": s,
            "position": p,
            "relation": "now",
        }
        for t, s, p in [("c", "1", 10), ("a", "1", 2), ("z", "2", 0), ("b", "1", 9)]
    ]
    events = from_neighbours(pa.Table.from_pylist(pages, SEQUENCES.columns), 1)
    assert ", ".join(f"{r['text']} {r['relation']} {r['image_id']}" for r in events) == (
        "a now A, b after A, a before B, b now B, c after B, b before C, c now C"
    )


def predictions(values, per_group=1):
    blank = {"image_ids": [], "text": "", "truth": "", "predicted": ""}
    return as_table(
        [
            blank | {"id": str(i), "group": str(i // per_group), "accuracy": float(v)}
            for i, v in enumerate(values)
        ]
    )


def test_the_paired_bootstrap_agrees_with_scipy_and_resamples_groups():
    rng = np.random.default_rng(0)
    other = rng.random(400) < 0.5
    improved = other | (rng.random(400) < 0.08)
    gain = difference([predictions(improved)], [predictions(other)], "accuracy")
    expected = stats.bootstrap([improved - 1.0 * other], np.mean, method="percentile", rng=rng)
    assert (gain.low, gain.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.004)
    assert gain.low > 0  # although each model's own interval is wider than the gain
    copied = [[predictions(np.repeat(each, 5), per_group=5)] for each in (improved, other)]
    assert difference(*copied, "accuracy")[:3] == pytest.approx(gain[:3], abs=0.004)


def test_seeds_that_disagree_widen_the_interval_and_give_a_spread():
    runs = [predictions(np.arange(1000) < hits) for hits in (450, 500, 700)]
    gain = difference(runs, runs[1:2], "accuracy")
    assert gain.value == pytest.approx(0.05) and gain.low < 0 < gain.high
    mean, spread = results_of(runs, "m", "t")
    assert (mean.value, spread.value) == pytest.approx((0.55, np.std([0.45, 0.5, 0.7], ddof=1)))


@pytest.mark.parametrize(
    ("metric", "low", "high", "verdict"),
    [
        ("accuracy", 0.001, 0.02, "better"),
        ("accuracy", 0, 0.02, "no clear difference"),
        ("accuracy", -0.02, -0.01, "worse"),
        ("edit_distance", -0.02, -0.01, "better"),
    ],
)
def test_verdicts(metric, low, high, verdict):
    assert Difference(metric, "o", Result("m", "t", metric, low, low, high, 9)).verdict == verdict


def items(*splits, hidden=()):
    return pa.Table.from_pylist(
        [
            {"split": split, "group": f"{split}{number // 2}", "labelled": split not in hidden}
            for split in splits
            for number in range(40)
        ]
    )


@pytest.mark.parametrize(
    ("table", "given", "expected"),
    [
        (items("train", "val", "test"), {}, ["train", "val", "test"]),
        (items("train", "test"), {}, ["train", "train", "test"]),
        (items("train", "val", "test"), {"score_on": "val"}, ["train", "train", "val"]),
        (items("train", "val", "test", hidden=["test"]), {}, ["train", "train", "val"]),
        (items("val", "test", hidden=["test"]), {"train_on": ["val"]}, ["val", "val", ""]),
    ],
)
def test_no_checkpoint_is_chosen_on_what_is_scored(table, given, expected):
    splits = split_items(table, VqaTask(questions="q", **given))
    parts = splits.train, splits.tune, splits.scored
    assert ["".join(set(part["split"].to_pylist())) for part in parts] == expected
    for first, second in combinations(parts, 2):
        assert set(first["group"].to_pylist()).isdisjoint(second["group"].to_pylist())


def test_a_task_with_nothing_held_out_is_refused():
    with pytest.raises(CutlineError, match="no examples in val or test"):
        split_items(items("train"), VqaTask(questions="q"))


@given(st.sets(st.text(max_size=2), min_size=2))
def test_shuffling_leaves_no_picture_in_its_place(ids):
    swapped = derangement(list(ids))
    assert set(swapped.values()) == ids and all(a != b for a, b in swapped.items())
