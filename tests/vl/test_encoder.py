import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from scipy.optimize import linprog

from cutline.core.errors import CutlineError
from cutline.vl.folder import build
from cutline.vl.networks.bert import Checkpoint
from cutline.vl.networks.encoder import JointSpec
from cutline.vl.networks.pretraining import NO_TARGET
from cutline.vl.networks.transport import ipot, transport_distance
from cutline.vl.networks.vlbert import geometry
from cutline.vl.training.collate import Example, Span
from tests import vl_helpers as vl

EXAMPLES = [Example.of(text, str(number)) for number, text in enumerate(vl.CAPTIONS)]
VARIANTS = [("uniter", False), ("vlbert", False), ("vlbert", True)]


def loaded(name, family, layers=None):
    checkpoint = Checkpoint.open(str(name))
    model = build(JointSpec(family, feature_width=4, **checkpoint.sizes(layers, None)))
    checkpoint.load_into(model)
    return model.eval()


@pytest.mark.parametrize("family", vl.FAMILIES)
@pytest.mark.parametrize("layers", [1, 2])
def test_on_text_alone_the_encoder_is_the_bert_that_it_was_loaded_from(family, layers):
    bert = transformers.AutoModel.from_pretrained(vl.TINY_BERT).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(vl.TINY_BERT)
    theirs = tokenizer(vl.CAPTIONS, padding=True, return_tensors="pt")
    expected = bert(**theirs, output_hidden_states=True)
    batch, net = vl.collator().text_only().batch(EXAMPLES), loaded(vl.TINY_BERT, family, layers).net
    assert batch["tokens"].equal(theirs["input_ids"])
    real = batch["is_token"]
    torch.testing.assert_close(
        net(batch)[real], expected.hidden_states[layers][real], atol=2e-5, rtol=0
    )
    if layers == 2:
        pooled = net.pool(net.summary(batch))
        torch.testing.assert_close(pooled, expected.pooler_output, atol=2e-5, rtol=0)


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "xlm-roberta", "camembert"])
def test_other_bert_styles_give_their_own_masked_word_loss(kind, tmp_path):
    sizes = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    donor = transformers.AutoModelForMaskedLM.from_config(
        transformers.AutoConfig.for_model(kind, **sizes)
    )
    torch.manual_seed(0)
    for parameter in donor.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    donor.eval().save_pretrained(tmp_path)
    tokens, targets = torch.randint(5, 50, (2, 3, 7))
    targets[:, ::2] = NO_TARGET
    batch = {"tokens": tokens, "segments": 0 * tokens, "is_token": tokens > 0, "mlm": targets}
    expected = donor(tokens, labels=targets.masked_fill(targets == NO_TARGET, -100)).loss
    assert loaded(tmp_path, "uniter")(batch)["mlm"].item() == pytest.approx(expected.item(), 1e-5)


def test_electra_gives_its_own_states(tmp_path):
    sizes = {"hidden_size": 16, "embedding_size": 16, "num_hidden_layers": 2, "vocab_size": 50}
    donor = transformers.ElectraForPreTraining(transformers.ElectraConfig(**sizes)).eval()
    donor.save_pretrained(tmp_path)
    tokens = torch.arange(5, 26).view(3, 7)
    batch = {"tokens": tokens, "segments": 0 * tokens, "is_token": tokens > 0}
    torch.testing.assert_close(
        loaded(tmp_path, "uniter").net(batch), donor.electra(tokens).last_hidden_state
    )


def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(CutlineError, match="not built as BERT"):
        Checkpoint.open(str(tmp_path))
    with pytest.raises(CutlineError, match=r"layers is 3, but .* has 2"):
        Checkpoint.open(vl.TINY_BERT).sizes(3, None)


@pytest.mark.parametrize(("family", "pixels"), VARIANTS)
def test_padding_and_batch_order_change_no_output(family, pixels):
    net, collator = vl.small_model(family, pixels).net.eval(), vl.collator(pixels)
    examples = [*EXAMPLES[:-1], Example([Span("tank"), Span("it moves", 1, [(0, 2, 2)])], "7")]

    def states(examples):
        batch = collator.batch(examples)
        real = net.inputs(batch)[1]
        return net(batch)[real].split(real.sum(1).tolist())

    together, backwards = states(examples), states(examples[::-1])[::-1]
    for index, example in enumerate(examples):
        (alone,) = states([example])
        torch.testing.assert_close(together[index], alone, atol=1e-4, rtol=0)
        torch.testing.assert_close(backwards[index], alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", vl.FAMILIES)
def test_the_shortened_last_layer_equals_the_whole_one(family):
    net, batch = vl.small_model(family).net, vl.collator().batch(EXAMPLES)
    tokens, regions = (
        batch[k] & (torch.rand(batch[k].shape) < 0.4) for k in ("is_token", "is_region")
    )
    whole, length = net(batch), tokens.shape[1]
    words, boxes = net.states_at(batch, tokens, regions)
    torch.testing.assert_close(words, whole[:, :length][tokens])
    torch.testing.assert_close(boxes, whole[:, length : length + regions.shape[1]][regions])


@pytest.mark.parametrize(("family", "pixels"), VARIANTS)
def test_a_masked_region_cannot_reach_the_model(family, pixels):
    net, batch = vl.small_model(family, pixels).net.eval(), vl.collator(pixels).batch(EXAMPLES[:3])
    changed = {key: tensor.clone() for key, tensor in batch.items()}
    if pixels:
        for picture, box, (h, w) in zip(
            changed["pixels"], batch["boxes"][:, 1], batch["sizes"], strict=True
        ):
            x1, y1, x2, y2 = (box * torch.tensor([w, h, w, h])).round().long()
            picture[y1:y2, x1:x2] = 255
    else:
        changed["features"][:, :2] += 3  # the whole picture holds the region too
    hidden = {"hidden": (torch.arange(batch["boxes"].shape[1]) == 1).expand(3, -1)}
    assert net(batch | hidden).equal(net(changed | hidden))
    assert not torch.allclose(net.summary(batch), net.summary(changed), atol=1e-6, rtol=0)


@pytest.mark.parametrize("family", vl.FAMILIES)
def test_a_tag_is_tied_to_its_box(family):
    net, collator = vl.small_model(family).net, vl.collator()
    first, second = (
        net.summary(collator.batch([Example([Span("person waves", 0, [(0, 6, region)])], "0")]))
        for region in (1, 2)
    )
    assert not torch.allclose(first, second, atol=1e-6, rtol=0)


def test_end_to_end_trains_the_late_convolutions_alone():
    model = vl.small_model("vlbert", pixels=True).train()
    before = {key: tensor.clone() for key, tensor in model.net.backbone.named_buffers()}
    model.net.summary(vl.collator(pixels=True).batch(EXAMPLES))[:, 0].sum().backward()
    learning = {n for n, p in model.net.backbone.net.named_parameters() if p.grad is not None}
    assert {name.split(".")[0] for name in learning} == {"layer2", "layer3", "layer4"}
    assert not any("bn" in name for name in learning)
    assert all(tensor.equal(before[key]) for key, tensor in model.net.backbone.named_buffers())


def test_geometry_worked_by_hand():
    waves = geometry(torch.tensor([[[0.1, 0.2, 0.5, 0.8]]]), 256)[0, 0].view(4, 2, 256)
    for row, value in enumerate([30, 50, 40, 60]):  # centre, then size, in percent
        assert waves[row, 0, 0].item() == pytest.approx(math.sin(value), abs=1e-4)
        assert waves[row, 1, 128].item() == pytest.approx(math.cos(value / 1000**0.5), abs=1e-4)


def exact_transport(cost):
    m, n = cost.shape
    sums = np.vstack([np.kron(np.eye(m), np.ones(n)), np.kron(np.ones(m), np.eye(n))])
    return linprog(cost.ravel(), A_eq=sums, b_eq=[1 / m] * m + [1 / n] * n).fun


@pytest.mark.parametrize(("steps", "tolerance"), [(50, 1e-2), (3000, 1e-4)])
def test_ipot_agrees_with_an_exact_solver(steps, tolerance):
    rng = np.random.default_rng(0)
    cost, (m, n) = (
        torch.from_numpy(rng.uniform(0, 2, (20, 6, 5))),
        rng.integers(1, [[7], [6]], (2, 20)),
    )
    rows, columns = (
        torch.arange(6) < torch.tensor(m)[:, None],
        torch.arange(5) < torch.tensor(n)[:, None],
    )
    plan = ipot(cost, rows, columns, steps=steps)
    expected = [exact_transport(cost[i, : m[i], : n[i]].numpy()) for i in range(20)]
    np.testing.assert_allclose((plan * cost).sum((1, 2)), expected, atol=tolerance)
    np.testing.assert_allclose(plan.sum(2), rows / rows.sum(1, keepdim=True), atol=1e-6)


def test_words_lie_at_no_distance_from_themselves_in_another_order():
    words, real = torch.eye(4)[None], torch.ones(1, 4, dtype=torch.bool)
    assert transport_distance(words, words.flip(1), real, real).item() == pytest.approx(0, abs=1e-5)
    assert transport_distance(words, -words[:, :1], real, real[:, :1]).item() == pytest.approx(1.25)


def test_special_tokens_in_a_caption_stay_text_and_long_inputs_are_trimmed():
    collator = vl.collator()
    tokens = collator.batch([Example.of("a [MASK] b [SEP] c")])["tokens"][0].tolist()
    assert vl.pieces().mask not in tokens and tokens.count(vl.pieces().sep) == 1
    batch = replace(collator, max_length=9).batch([EXAMPLES[2]])
    assert (batch["is_token"].sum(), batch["is_region"].sum()) == (4, 5)
    assert batch["tokens"][0, -1] == vl.pieces().sep


def test_the_read_out_of_a_cut_sentence_encoder_tells_texts_apart():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    minilm, bert = Checkpoint.open(name), Checkpoint.open(vl.TINY_BERT)
    assert [minilm.readout(layers, None) for layers in (2, None)] == ["mean", "mean"]
    assert [bert.readout(*sizes) for sizes in ((1, None), (2, None), (1, 16))] == [
        "mean",
        "first",
        "first",
    ]
    net, batch = loaded(name, "uniter", 2).net, vl.collator().text_only().batch(EXAMPLES)
    net.spec = replace(net.spec, readout="mean")
    reference = transformers.AutoModel.from_pretrained(name).eval()
    states = reference(batch["tokens"], batch["is_token"], output_hidden_states=True).hidden_states[
        2
    ]
    expected = torch.stack(
        [
            text_states[real].mean(0)
            for text_states, real in zip(states, batch["is_token"], strict=True)
        ]
    )
    torch.testing.assert_close(pooled := net.pool(net.summary(batch)), expected, atol=2e-5, rtol=0)
    assert torch.cosine_similarity(pooled[1:], pooled[:-1]).max() < 0.9


def test_matching_reads_the_same_mean_with_alignment_as_without():
    model, batch = vl.small_model("uniter"), vl.collator().batch(EXAMPLES)
    model.net.spec = replace(model.net.spec, readout="mean")
    batch["itm"] = torch.arange(len(EXAMPLES)) % 2 == 0
    aligned, model.wra = model(batch)["itm"], 0
    torch.testing.assert_close(model(batch)["itm"], aligned)
