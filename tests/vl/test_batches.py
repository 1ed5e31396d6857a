from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cutline.learn.loop import Hardware, train
from cutline.learn.objective import PAIRED
from cutline.learn.optimizer import rate_factor
from cutline.vl.networks.pretraining import NO_TARGET
from cutline.vl.networks.task_model import TaskSpec
from cutline.vl.settings import ScheduleSettings
from cutline.vl.tasks.vqa import VqaModel
from cutline.vl.training.batches import PretrainingBatches, task_batch
from cutline.vl.training.buckets import LengthBuckets
from cutline.vl.training.collate import Example, Span
from cutline.vl.training.masking import mask_regions, mask_words
from cutline.vl.training.schedule import prepare, recipe
from cutline.vl.training.sources import text_source
from tests import vl_helpers as vl

OBJECTIVES = [("uniter", task) for task in ("itm", "mlm", "mrfr", "mrc", "mrc_kl", "dce")]
OBJECTIVES += [("vlbert", task) for task in ("mlm", "mvrc", "text_mlm", "dce")]


def fit(family, task, source, steps, pixels=False, **settings):
    """The losses of the first step and of the last, on one batch."""
    source = replace(source, collator=source.collator.text_only()) if task == "text_mlm" else source
    settings = vl.settings(family, train={"lr": 0.003, "dropout": 0}, **settings)
    batch = task_batch(task, source, np.arange(8), settings, np.random.default_rng(0))
    model = vl.small_model(family, pixels)
    groups, schedule = prepare(model, settings.train), recipe(settings.train, steps, 0)
    history = train(model, groups, [batch] * steps, schedule, Hardware()).history
    return history[0][1], history[-1][1]


@pytest.mark.parametrize(("family", "task"), OBJECTIVES)
def test_each_objective_can_overfit_one_batch(family, task):
    first, last = fit(family, task, vl.source(), 250, mask_share=0.3)
    assert 0 <= last[f"train/{task}"] < 0.1 * first[f"train/{task}"]
    if task == "itm":
        assert last["train/wra"] < first["train/wra"] - 0.03


def test_vlbert_can_overfit_one_batch_of_pixels():
    first, last = fit("vlbert", "mvrc", vl.source(pixels=True), 60, pixels=True, mask_share=0.3)
    assert last["train/mvrc"] < 0.3 * first["train/mvrc"]


@pytest.mark.parametrize(("family", "task"), OBJECTIVES)
@pytest.mark.parametrize("regions", [0, 1])
def test_every_loss_stays_finite_on_one_word_captions(family, task, regions):
    words = ["tank", "a", "\u200b", "jet", "坦", "ship", "?", "mast"]
    for losses in fit(family, task, vl.source(words, counts=[regions] * 8), 2):
        assert f"train/{task}" in losses and np.isfinite(list(losses.values())).all()


@pytest.mark.parametrize("whole_words", [False, True])
def test_words_are_picked_and_masked_in_the_published_shares(whole_words):
    text = "the unmanned howitzers " * 6
    batch = vl.collator().batch([Example.of(text)] * 600)
    masked, targets = mask_words(batch, vl.pieces(), 0.15, whole_words, np.random.default_rng(0))
    picked, is_word = targets != NO_TARGET, batch["words"] >= 0
    assert picked[is_word].float().mean() == pytest.approx(0.15, abs=0.012)
    assert not picked[~is_word].any() and masked["tokens"][~picked].equal(batch["tokens"][~picked])
    assert targets[picked].equal(batch["tokens"][picked])
    shown = masked["tokens"][picked]
    assert (shown == vl.pieces().mask).float().mean() == pytest.approx(0.8, abs=0.03)
    assert (shown == targets[picked]).float().mean() == pytest.approx(0.1, abs=0.03)
    goes_on = (batch["words"][:, 1:] == batch["words"][:, :-1]) & is_word[:, 1:]
    assert (picked[:, 1:] == picked[:, :-1])[goes_on].all() == whole_words
    assert picked.any(1).all() != whole_words


def test_regions_are_picked_as_each_family_does():
    batch = vl.collator(counts=[9]).batch([Example.of("a", "0")] * 2000, classes=True)
    batch["classes"][:, 1] = 0  # a given box, of no known class
    rng = np.random.default_rng(0)
    uniter, vlbert = mask_regions(batch, "mrc", 0.15, rng), mask_regions(batch, "mvrc", 0.15, rng)
    assert uniter["mrc"].any(1).all() and uniter["hidden"].equal(uniter["mrc"])
    assert not (uniter["mrc"] | vlbert["mvrc"])[:, :2].any()
    assert vlbert["mvrc"][:, 2:].float().mean() == pytest.approx(0.15, abs=0.01)
    assert vlbert["hidden"].sum() / vlbert["mvrc"].sum() == pytest.approx(0.9, abs=0.02)


def test_matching_labels_say_whether_the_picture_is_the_captions_own():
    source, rows = vl.source(), np.arange(400) % 8
    batch = task_batch("itm", source, rows, vl.settings(), np.random.default_rng(0))
    unshuffled = source.collator.batch(source.examples(rows))
    assert batch["tokens"].equal(unshuffled["tokens"])
    assert batch["itm"].equal((batch["features"] == unshuffled["features"]).all(2).all(1))
    assert batch["itm"].float().mean() == pytest.approx(0.5, abs=0.07)


@given(
    st.lists(st.integers(3, 40), min_size=1, max_size=300),
    st.integers(2, 20),
    st.sampled_from([None, 40, 200]),
)
def test_each_epoch_has_every_example_once_within_the_limit(lengths, size, tokens):
    lengths, settings = np.array(lengths), ScheduleSettings(batch_size=size, batch_tokens=tokens)
    buckets, index = LengthBuckets(lengths, settings, [0]), 0
    for _ in range(3):
        rows = []
        while len(rows) < len(lengths):
            batch, index = buckets[index], index + 1
            assert len(batch) * lengths[batch].max() <= tokens if tokens else len(batch) <= size
            rows += batch.tolist()
        assert sorted(rows) == list(range(len(lengths)))
    assert (
        LengthBuckets(lengths, settings, [0])[index - 1].tolist() == batch.tolist()
    )  # as on resuming


def test_buckets_leave_little_padding():
    lengths = np.random.default_rng(0).integers(5, 60, 5000)
    buckets = LengthBuckets(lengths, ScheduleSettings(batch_size=32), [0])
    padded = sum(len(buckets[i]) * lengths[buckets[i]].max() for i in range(buckets.per_epoch))
    assert padded < 1.05 * lengths.sum()


def kinds(step):
    names = ("itm", "mlm", "text_mlm", "mrfr", "mrc", "mrc_kl", "mvrc", PAIRED)
    return [name for batch in step for name in names if name in batch]


@pytest.mark.parametrize("family", vl.FAMILIES)
def test_a_dce_model_and_its_ablation_see_the_same_data(family):
    settings = vl.settings(family, train={"steps": 60, "batch_size": 4})
    dce, ablation = (
        PretrainingBatches([vl.source(paired=paired)], [1], None, settings, 3)
        for paired in (True, False)
    )
    shared = [step for step in range(60) if PAIRED not in dce[step][0]]
    assert 40 < len(shared) < 60 if family == "uniter" else len(shared) == 60
    for step in shared:
        torch.testing.assert_close(dce[step][0], ablation[step][0])
    assert all(PAIRED not in kinds(ablation[step]) for step in range(60))


def test_corpora_and_tasks_mix_by_weight_and_dce_keeps_to_its_corpus():
    sources = [vl.source(["tank"] * 8), vl.source(["a jet"] * 8, paired=False)]
    batches = PretrainingBatches(sources, [3, 1], None, vl.settings(train={"steps": 1200}), 0)
    counts = Counter(
        (step[0]["tokens"].shape[1], *kinds(step)) for step in map(batches.__getitem__, range(1200))
    )
    weights = {"itm": 3, "mlm": 4, "mrfr": 2, "mrc_kl": 2}
    expected = {(3, task): 900 * weight / 13 for task, weight in (weights | {PAIRED: 2}).items()}
    expected |= {(4, task): 300 * weight / 11 for task, weight in weights.items()}
    assert dict(counts) == pytest.approx(expected, abs=35)


def test_a_step_of_vlbert_has_all_its_tasks():
    text = text_source(pa.chunked_array([["no picture here"] * 5]), vl.collator())
    step = PretrainingBatches([vl.source()], [1], text, vl.settings("vlbert"), 0)[0]
    assert kinds(step) == ["mlm", "mvrc", "text_mlm", PAIRED] and "boxes" not in step[1]


def test_the_schedules_worked_by_hand():
    linear = recipe(ScheduleSettings(warmup_steps=2), 6, 0)
    assert [rate_factor(step, linear) for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]
    stepped = recipe(ScheduleSettings(warmup_steps=0, milestones=[0.7, 0.9]), 20, 0)
    assert [rate_factor(step, stepped) for step in (13, 14, 18)] == pytest.approx([1, 0.1, 0.01])


def test_feature_dropout_acts_in_training_alone():
    model, batch = vl.small_model("uniter"), vl.collator().batch([Example.of("a", "2")] * 200)
    prepare(model, ScheduleSettings(feature_dropout=0.4))
    shares = [
        (model.net.train(mode).stored_features(batch, torch.zeros(200, dtype=bool)) == 0)
        .float()
        .mean()
        for mode in (True, False)
    ]
    assert shares == pytest.approx([0.4, 0], abs=0.02)


def test_answers_that_start_from_their_words_score_as_mlm_does():
    pretrained, labels = vl.small_model("vlbert").eval(), ["red", "two", "tank"]
    model = VqaModel(pretrained, TaskSpec("vqa", labels)).eval()
    tokens = [vl.pieces().encode(label).ids for label in labels]
    model.start_from_words(tokens)
    batch = vl.collator().batch([Example([Span("what is it"), Span(blanks=1)], "0")])
    state = pretrained.net(batch)[batch["tokens"].eq(vl.pieces().mask).nonzero(as_tuple=True)]
    expected = pretrained.word_block(state) @ pretrained.net.words.weight[np.ravel(tokens)].T
    torch.testing.assert_close(model.scores(batch).softmax(1), expected.softmax(1))
