import math

import pytest
import torch
from torch.nn.functional import cross_entropy, pad

from cutline.backbones.inputs import build_model
from cutline.backbones.objectives.bicaption import reverse
from cutline.backbones.objectives.simclr import simclr_loss
from cutline.backbones.pretrain import parameter_groups
from cutline.backbones.vocabulary import EOS, MASK, PAD, SOS
from cutline.learn.loop import Hardware, train
from cutline.learn.optimizer import Recipe
from tests.helpers import tiny

TOKENS = torch.tensor([[SOS, 7, 8, 7, 9, EOS], [SOS, 10, EOS, PAD, PAD, PAD]])


def batch_for(objective):
    images = torch.randint(256, (2, 32, 32, 3), generator=torch.Generator().manual_seed(0))
    batch = {"images": images.to(torch.uint8), "tokens": TOKENS}
    if objective == "mlm":
        hidden = torch.arange(6) == 1
        batch["masked"] = TOKENS.masked_fill(hidden, MASK)
        batch["targets"] = TOKENS.masked_fill(~hidden, PAD)
    return batch


def test_reversal_leaves_padding_on_the_right():
    assert reverse(TOKENS).tolist() == [[EOS, 9, 7, 8, 7, SOS], [EOS, 10, SOS, PAD, PAD, PAD]]


@torch.no_grad()
def test_captioning_loss_equals_one_prefix_at_a_time():
    model, batch = build_model(tiny(), 20).eval(), batch_for("bicaption")
    for parameter in model.head.parameters():
        parameter.normal_(std=0.3)
    cells = model.head.visual(model.backbone(batch["images"]))
    for decoder, (name, loss) in enumerate(model(batch).items()):
        terms = []
        for cell, row in zip(cells, TOKENS, strict=True):
            row = row[row != PAD].flip(0) if name == "backward" else row[row != PAD]
            for t in range(1, len(row)):
                state = model.head(cell[None], row[None, :t], causal=True, decoder=decoder)[0, -1]
                terms.append(cross_entropy(model.head.logits(state), row[t]))
        assert len(terms) == model.terms(batch)[name]
        assert loss.item() == pytest.approx(torch.stack(terms).mean().item(), rel=1e-4)


@torch.no_grad()
def test_token_loss_worked_by_hand():
    model = build_model(tiny(objective="tokens"), 11).eval()
    model.head.weight.zero_()
    model.head.bias.zero_()[7] = math.log(10)  # so p(7) = 1/2, and every other token has 1/20
    first = (math.log(2) + 2 * math.log(20)) / 3  # 7 counts once
    expected = (first + math.log(20)) / 2
    assert model(batch_for("tokens"))["tokens"].item() == pytest.approx(expected)


@torch.no_grad()
def test_multi_label_loss_worked_by_hand():
    model = build_model(tiny(objective="tokens", head={"multi_label": True}), 11).eval()
    model.head.weight.zero_()
    model.head.bias.fill_(math.log(1 / 3))  # so every token has 1/4
    batch = batch_for("tokens") | {"tokens": torch.tensor([[2, 7, 7, 8, 3], [2, 9, 3, 0, 0]])}
    there, absent = math.log(4), math.log(4 / 3)
    expected = ((2 * there + 9 * absent) / 2 + there + 10 * absent) / 2
    assert model(batch)["tokens"].item() == pytest.approx(expected)


@pytest.mark.parametrize("objective", ["bicaption", "mlm", "tokens"])
@torch.no_grad()
def test_padding_changes_no_loss(objective):
    model, batch = build_model(tiny(objective=objective), 20).eval(), batch_for(objective)
    padded = {key: t if key == "images" else pad(t, (0, 5), value=PAD) for key, t in batch.items()}
    torch.testing.assert_close(model(padded), model(batch))


@pytest.mark.parametrize(("objective", "floor"), [("bicaption", 0), ("mlm", 0), ("tokens", 0.55)])
def test_each_objective_overfits_a_batch_that_only_the_pictures_explain(objective, floor):
    settings = tiny(objective=objective, head={"dropout": 0.0}, train={"head_lr": 0.01})
    model, batch = build_model(settings, 20), batch_for(objective)
    batch |= {key: batch[key][:, :2] for key in ("masked", "targets") if key in batch}
    groups = parameter_groups(model, settings.train)
    progress = train(model, groups, [batch] * 80, Recipe(80, "adamw", warmup_steps=5), Hardware())
    assert progress.history[-1][1]["train/loss"] < floor + 0.1


def test_a_batch_with_nothing_masked_has_a_loss_of_zero():
    batch = batch_for("mlm") | {"targets": torch.full_like(TOKENS, PAD)}
    assert build_model(tiny(objective="mlm"), 20)(batch)["mlm"].item() == 0


def test_the_two_directions_start_equal_and_rates_follow_virtex():
    settings = tiny(train={"backbone_lr": 0.2, "head_lr": 0.001, "weight_decay": 0.1})
    model = build_model(settings, 20)
    first, second = (decoder.state_dict() for decoder in model.head.decoders)
    torch.testing.assert_close(first, second)
    groups = parameter_groups(model, settings.train)
    by_parameter = {p: (group.lr, group.weight_decay) for group in groups for p in group.parameters}
    assert (
        len(by_parameter) == sum(len(g.parameters) for g in groups) == len(list(model.parameters()))
    )
    assert by_parameter[model.backbone.net.bn1.weight] == (0.2, 0.1)
    assert (
        by_parameter[model.head.visual.bias] == by_parameter[model.head.output_bias] == (0.001, 0.1)
    )
    layer = model.head.decoders[1].layers[0]
    assert by_parameter[model.head.norm.weight] == by_parameter[layer.linear1.bias] == (0.001, 0)


@torch.no_grad()
def test_objectives_combine_by_weight():
    batch, weights = batch_for("mlm"), {"bicaption": 0.5, "mlm": 2.0, "tokens": 3.0}
    model = build_model(tiny(objectives=weights), 20).eval()
    together = model(batch)
    for name, weight in weights.items():
        alone = build_model(tiny(objective=name), 20).eval()
        alone.head.load_state_dict(model.heads[name].state_dict())
        for key, loss in alone(batch).items():
            assert together.pop(key).item() == pytest.approx(weight * loss.item())
    assert not together


@pytest.mark.parametrize("pictures", [[0, 1, 2, 3], [0, 1, 0, 2]])
def test_simclr_equals_its_sum_term_by_term(pictures):
    z = torch.nn.functional.normalize(torch.randn(8, 5, generator=torch.Generator().manual_seed(0)))
    owners, terms = pictures * 2, []
    for i in range(8):
        twin = math.exp(z[i] @ z[(i + 4) % 8] / 0.3)
        others = sum(math.exp(z[i] @ z[k] / 0.3) for k in range(8) if owners[k] != owners[i])
        terms.append(-math.log(twin / (twin + others)))
    assert simclr_loss(z, torch.tensor(owners), 0.3).item() == pytest.approx(sum(terms) / 8, 1e-5)


@torch.no_grad()
def test_a_masked_region_is_scored_on_pixels_that_the_backbone_never_sees():
    model, batch = build_model(tiny(objective="mrm"), 20).eval(), batch_for("mrm")
    batch["hidden"] = (torch.arange(16) == 6).expand(2, -1)  # the second row's third
    other = batch["images"].clone()
    other[:, 8:16, 16:24] = 192
    modified_images = model.head.modified_images(batch)
    assert torch.equal(modified_images, model.head.modified_images(batch | {"images": other}))
    assert (modified_images != batch["images"]).any(3).sum() == 2 * 64
    drawn, padded = model(batch)["mrm"], batch | {"tokens": pad(TOKENS, (0, 2), value=PAD)}
    torch.testing.assert_close(model(padded)["mrm"], drawn)
    assert model(batch | {"tokens": TOKENS.flip(0)})["mrm"] != drawn
    for parameter in model.head.draw.parameters():
        parameter.zero_()
    assert model(batch | {"images": other})["mrm"] == (192 / 64 - 2) ** 2
