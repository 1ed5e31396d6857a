import copy
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from cutline import CutlineError
from cutline.learn import loop
from cutline.learn.loop import Callback, Hardware, Validation, train
from cutline.learn.objective import Objective
from cutline.learn.optimizer import Group, Optimizer, Recipe, rate_factor
from cutline.learn.runner import Runner
from cutline.vl.training.batches import task_batch
from tests import vl_helpers as vl


class Regression(Objective):
    """Its loss covers only the kept rows, so micro-batches differ in weight."""

    def __init__(self, dropout=0.0, fits=math.inf):
        super().__init__()
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(3, 8), nn.Dropout(dropout), nn.Linear(8, 1))
        self.fits = fits

    def forward(self, batch):
        if len(batch["x"]) > self.fits:
            # As CUDA says it at first, and then as Apple's GPU does.
            is_whole = len(batch["x"]) == 11
            raise torch.OutOfMemoryError if is_whole else RuntimeError("MPS backend out of memory")
        errors = (self.net(batch["x"])[:, 0] - batch["x"].sum(1)) ** 2
        return {"error": errors[batch["kept"]].sum() / max(1, self.terms(batch))}

    def terms(self, batch):
        return int(batch["kept"].sum())


def batches(count):
    rng = torch.Generator().manual_seed(1)
    return [
        {"x": torch.randn(11, 3, generator=rng), "kept": torch.rand(11, generator=rng) < 0.6}
        for _ in range(count)
    ]


def fit(model, recipe, hardware=None, lr=0.05, **options):
    groups = [Group(list(model.parameters()), lr, 0.01)]
    return train(model, groups, batches(recipe.steps), recipe, hardware or Hardware(), **options)


def test_the_schedule_worked_by_hand():
    factors = [rate_factor(step, Recipe(6, warmup_steps=2)) for step in range(6)]
    assert factors == pytest.approx([0.5, 1, 1, 0.85355, 0.5, 0.14645], abs=1e-5)
    assert rate_factor(2, Recipe(3, warmup_steps=3)) == 1


def test_lookahead_worked_by_hand():
    weight = nn.Parameter(torch.zeros(1))
    recipe = Recipe(10**9, momentum=0.0, lookahead_steps=2, lookahead_alpha=0.5)
    optimizer, path = Optimizer([Group([weight], 1.0)], recipe), []
    for step in range(5):
        weight.grad = -torch.ones(1)
        optimizer.step(step)
        path.append(weight.item())
    assert path == pytest.approx([1, 1, 2, 2, 3])


@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_the_loop_equals_a_plain_torch_loop(name):
    ours, theirs = Regression(), Regression()
    fit(ours, Recipe(12, name, clip=0.5))
    options = {"lr": 0.05, "weight_decay": 0.01} | ({"momentum": 0.9} if name == "sgd" else {})
    kind = torch.optim.SGD if name == "sgd" else torch.optim.AdamW
    optimizer = kind(theirs.parameters(), **options)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 12)
    for batch in batches(12):
        optimizer.zero_grad()
        theirs(batch)["error"].backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_micro_batches_change_nothing_whether_set_or_found():
    whole, pieces, halved = Regression(), Regression(), Regression(fits=4)
    validation = Validation(batches(3), {8})
    histories = [
        fit(model, Recipe(8), Hardware(micro_batch=size), validation=validation).history
        for model, size in ((whole, None), (pieces, 3), (halved, None))
    ]
    for model, history in zip((pieces, halved), histories[1:], strict=True):
        torch.testing.assert_close(model.state_dict(), whole.state_dict())
        assert history[-1][1] == pytest.approx(histories[0][-1][1], rel=1e-4)
    joined = {key: torch.cat([batch[key] for batch in batches(3)]) for key in ("x", "kept")}
    assert histories[0][-1][1]["val/loss"] == pytest.approx(whole(joined)["error"].item())
    with pytest.raises(CutlineError, match="out of memory"):
        fit(Regression(fits=1), Recipe(1))


class Stop(Callback):
    def __init__(self, at):
        self.at = at

    def step(self, step, loss, examples):
        if step == self.at:
            raise KeyboardInterrupt


@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_a_run_stopped_at_every_step_ends_like_an_unbroken_one(tmp_path, name):
    recipe = Recipe(9, name, warmup_steps=2, lookahead_steps=4)
    options = {"validation": Validation(batches(2), {3, 9})}
    unbroken = Regression(dropout=0.5)
    expected = fit(unbroken, recipe, **options)
    options |= {"hardware": Hardware(checkpoint_seconds=0), "checkpoint": tmp_path / "c"}
    for at in range(1, 10):
        with pytest.raises(KeyboardInterrupt):
            fit(Regression(dropout=0.5), recipe, callbacks=[Stop(at)], **options)
    resumed = Regression(dropout=0.5)
    assert fit(resumed, recipe, callbacks=[Stop(8)], **options) == expected  # 8 is not run again
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), atol=0, rtol=0)


def test_a_damaged_checkpoint_starts_afresh(tmp_path, caplog):
    (tmp_path / "c").write_bytes(b"junk")
    assert fit(Regression(), Recipe(2), checkpoint=tmp_path / "c") == fit(Regression(), Recipe(2))
    assert "damaged" in caplog.text


def test_a_loss_that_is_not_finite_stops_the_run_before_the_update():
    model, data = Regression(), batches(1)
    before = copy.deepcopy(model.state_dict())
    data[0]["x"][:] = math.nan
    with pytest.raises(CutlineError, match="step 1: the loss 'error' is not finite"):
        train(model, [Group(list(model.parameters()), 0.1)], data, Recipe(1), Hardware())
    torch.testing.assert_close(model.state_dict(), before)


def test_a_compiled_model_learns_the_same_weights_under_the_same_names():
    plain, compiled = Regression(), Regression()
    fit(plain, Recipe(4))
    before = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    fit(compiled, Recipe(4), Hardware(compile=True))
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] > before
    torch.testing.assert_close(compiled.state_dict(), plain.state_dict())


def test_sgd_takes_parameters_whose_first_gradients_come_on_different_steps():
    early, late = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
    optimizer = Optimizer([Group([early, late], 1.0)], Recipe(10**9, momentum=0.5))
    for step, used in enumerate([[early], [early, late]]):
        optimizer.zero_grad()
        sum(used).backward()
        optimizer.step(step)
    assert (early.item(), late.item()) == pytest.approx((-2.5, -1))


@pytest.mark.parametrize(("free", "workers"), [(10**9, 2), (1500, 1), (100, 0)])
def test_loaders_fit_their_queues_into_shared_memory(monkeypatch, tmp_path, free, workers):
    """A batch has 11 x 13 bytes, a loader holds five, and half of the room is left free."""
    monkeypatch.setattr(loop, "_SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(loop.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert loop._load(batches(3), range(3), Hardware(workers=2)).num_workers == workers


def test_a_contrasted_batch_in_pieces_never_drops_out_without_a_gradient(monkeypatch):
    """MPS's attention refuses that."""
    attend, calls = nn.functional.scaled_dot_product_attention, []

    def watched(query, key, value, mask=None, dropout_p=0.0):
        calls.append((dropout_p > 0, query.requires_grad))
        return attend(query, key, value, mask, dropout_p)

    monkeypatch.setattr(nn.functional, "scaled_dot_product_attention", watched)
    model, settings = vl.small_model("uniter"), vl.settings("uniter", contrast={"share": 1})
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.1
    batch = task_batch("dce", vl.source(), np.arange(7), settings, np.random.default_rng(0))
    optimizer = Optimizer([Group(list(model.parameters()), 0.1)], Recipe(1))
    Runner(model, torch.device("cpu"), 2).backward(batch, optimizer)
    assert set(calls) == {(True, True)}
