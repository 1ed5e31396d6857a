import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cutline.learn.dce import DceSpec, dce_loss
from cutline.learn.objective import PAIRED
from cutline.learn.optimizer import Group, Optimizer, Recipe
from cutline.learn.runner import Runner
from cutline.vl.training.batches import task_batch
from tests import vl_helpers as vl


def by_loops(vectors, pictures, denominator):
    count, losses = len(vectors) // 2, []
    for i in range(count):
        total = 0
        for k in range(count):
            other = k if denominator == "literal" else count + k
            repeats = pictures[other] in (pictures[i], pictures[count + i])
            if (denominator != "negatives") if k == i else not repeats:
                total += math.exp(vectors[i] @ vectors[other] / 0.5)
        if total:
            losses.append(-math.log(math.exp(vectors[i] @ vectors[count + i] / 0.5) / total))
    return sum(losses) / max(1, len(losses))


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=6),
    st.sampled_from(["all", "negatives", "literal"]),
)
def test_the_loss_equals_the_equation_written_as_loops(pairs, denominator):
    pictures = torch.tensor(pairs).T.flatten()
    drawn = torch.randn(len(pictures), 3, generator=torch.Generator().manual_seed(len(pairs)))
    vectors = torch.nn.functional.normalize(drawn).requires_grad_()
    loss = dce_loss(vectors, pictures, DceSpec(0.5, denominator=denominator))
    expected = by_loops(vectors.detach().numpy(), pictures.tolist(), denominator)
    assert loss.item() == pytest.approx(expected, abs=1e-5)
    assert torch.autograd.grad(loss, vectors)[0].isfinite().all()


def test_a_repeated_picture_is_no_negative():
    vectors = torch.tensor([[1.0, 0]] * 4)
    assert dce_loss(vectors, torch.tensor([0, 1, 2, 2]), DceSpec()).item() == pytest.approx(
        0, abs=1e-5
    )
    assert dce_loss(vectors, torch.tensor([0, 1, 2, 3]), DceSpec()).item() == pytest.approx(
        math.log(2), 1e-5
    )


def gradients(model, step, micro_batch):
    optimizer = Optimizer([Group(list(model.parameters()), 0.1)], Recipe(1))
    torch.manual_seed(1)
    losses, _ = Runner(model, torch.device("cpu"), micro_batch).backward(step, optimizer)
    return losses, {n: p.grad.clone() for n, p in model.named_parameters() if p.grad is not None}


@pytest.mark.parametrize(
    ("family", "tasks"), [("uniter", ["dce", "itm", "mrfr"]), ("vlbert", ["dce", "joint"])]
)
def test_micro_batches_change_no_loss_and_no_gradient(family, tasks):
    settings, rng = (
        vl.settings(family, contrast={"share": 1}, mask_share=0.4),
        np.random.default_rng(0),
    )
    step = [task_batch(task, vl.source(), np.arange(8), settings, rng) for task in tasks]
    model = vl.small_model(family)
    (whole, expected), (pieces, actual) = gradients(model, step, None), gradients(model, step, 3)
    assert pieces == pytest.approx(whole, rel=1e-4)
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=1e-3)


def test_both_passes_over_a_piece_have_the_same_dropout():
    batch = task_batch("dce", vl.source(), np.arange(8), vl.settings(), np.random.default_rng(0))
    model, vectors = vl.small_model("uniter", dropout=0.5), []
    model.dce.register_forward_hook(lambda _, __, output: vectors.append(output.detach()))
    gradients(model, batch, 4)
    assert len(batch[PAIRED]) == 8 and len(vectors) == 4
    torch.testing.assert_close(vectors[:2], vectors[2:])
