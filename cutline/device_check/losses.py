"""A small model with random weights, and one batch, for each kind of training."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from transformers import SiglipConfig, SiglipModel

from cutline.adapt.contrast import Contrast
from cutline.backbones.encoder import ImageEncoder
from cutline.backbones.model import CaptionObjective
from cutline.backbones.network import Backbone, BackboneSpec
from cutline.backbones.objectives.head import heads_of
from cutline.backbones.objectives.kinds import OBJECTIVES
from cutline.backbones.text_head import HeadSpec
from cutline.backbones.text_map import TextMapSpec
from cutline.dynamics.causality import CausalityModel
from cutline.encoders.towers import towers_of
from cutline.evaluation.linear_probe import LinearProbe
from cutline.learn.dce import DceSpec
from cutline.learn.objective import NO_NEGATIVES, PAIRED, TEXTS, TWINS, Batch, Objective
from cutline.vl.networks.encoder import TEXT_KEYS, JointSpec
from cutline.vl.networks.pretraining import NO_TARGET, Pretraining
from cutline.vl.networks.task_model import TaskModel, TaskSpec
from cutline.vl.networks.uniter import UniterPretraining
from cutline.vl.networks.vlbert import VlBertPretraining

B, T, R, H, V = 16, 12, 5, 64, 100
Case = tuple[str, Objective, Batch]


def cases() -> Iterator[Case]:
    """Yield each case. It is drawn on the CPU, from the seed in force when it is requested."""
    yield from _backbones()
    yield from _joint()
    events = {key: _unit_vectors(H) for key in ("earlier", "later")}
    yield "causality", CausalityModel(H, 0.1, True), events | {NO_NEGATIVES: torch.eye(B).bool()}
    size = {"hidden_size": H, "intermediate_size": H, "num_hidden_layers": 1}
    size |= {"num_attention_heads": 2}
    towers = towers_of(SiglipModel(SiglipConfig(text_config=size, vision_config=size)))
    states = {key: torch.randn(B, T, H) for key in ("patches", "tokens")}
    states |= {"mask": torch.ones(B, T), TEXTS: _unit_vectors(H)}
    yield "tuned blocks", Contrast(*(tower.top(1) for tower in towers)), states


def _backbones() -> Iterator[Case]:
    for name in OBJECTIVES:
        backbone = Backbone(BackboneSpec("test_resnet", 64))
        model = CaptionObjective(backbone, HeadSpec(name, V, T, H, 1, 2, 0.0, 0.1))
        cells = torch.randint(256, (B, 4, 4, 3), dtype=torch.uint8)
        batch = {"images": cells.repeat_interleave(16, 1).repeat_interleave(16, 2)}
        if name == "contrastive":
            model.add_text_map(TextMapSpec(H))
            batch[TEXTS] = _unit_vectors(H)
        elif name == "dce":
            model.add_dce(DceSpec())
            batch[PAIRED] = torch.arange(B)
        elif name == "simclr":
            batch[TWINS] = torch.arange(B) % (B // 2)
        else:
            batch["tokens"] = torch.randint(10, V, (B, T))
            rngs = np.random.default_rng(0).spawn(B)
            batch |= heads_of([name])[name].targets(batch["tokens"].tolist(), rngs, 0.3, V)
        yield f"backbone, {name}", model, batch
    probe = LinearProbe(ImageEncoder(Backbone(BackboneSpec("test_resnet", 64))), 4)
    yield "probe", probe, {"images": batch["images"], "labels": torch.arange(B) % 4}


def _joint() -> Iterator[Case]:
    tokens, hidden = torch.randint(V, (B, T)), (torch.arange(R) == 2).repeat(B, 1)
    batch = {
        "tokens": tokens,
        "segments": torch.zeros_like(tokens),
        "is_token": torch.arange(T) < torch.randint(6, T + 1, (B, 1)),
        "boxes": torch.rand(B, R, 4).sort().values,
        "features": torch.randn(B, R, H),
        "classes": torch.rand(B, R, 8).softmax(2),
        "is_region": torch.ones(B, R, dtype=torch.bool),
    }
    tasks = {name: {name: hidden, "hidden": hidden} for name in ("mrfr", "mrc", "mrc_kl", "mvrc")}
    tasks["mlm"] = {"mlm": tokens.where(torch.arange(T) == 3, NO_TARGET)}
    tasks |= {"itm": {"itm": torch.arange(B) % 2 == 0}, "dce": {PAIRED: torch.arange(B)}}
    for family, kind, names in (
        ("uniter", UniterPretraining, ("itm", "mlm", "mrfr", "mrc", "mrc_kl", "dce")),
        ("vlbert", VlBertPretraining, ("mlm", "mvrc", "dce")),
    ):
        spec = JointSpec(family, V, 32, H, 2, 2, H, 1e-12, H, 8, readout="mean")
        yield from _finetuning(partial(kind, spec), family, batch)
        for name in names:
            model = kind(spec)
            model.add_dce(DceSpec())
            yield f"{family}, {name}", model, batch | tasks[name]


def _finetuning(pretrained: Callable[[], Pretraining], family: str, batch: Batch) -> Iterator[Case]:
    try:
        from cutline.vl.tasks import event_order, image_order, vcr, vqa
    except ModuleNotFoundError as error:
        print(f"finetuning {family} is left out, as it needs {error.name}", file=sys.stderr)
        return

    def side_by_side(key: str, count: int) -> torch.Tensor:
        return torch.stack([batch[key].roll(n, 0) for n in range(count)], 1)

    choices = {key: side_by_side(key, 4) for key in TEXT_KEYS if key in batch}
    choices |= {"target": torch.arange(B) % 4, "rationale": torch.zeros(B, dtype=torch.bool)}
    heads: dict[str, tuple[type[TaskModel], Batch]] = {
        "vqa": (vqa.VqaModel, {"target": torch.eye(3)[torch.arange(B) % 3]}),
        "vcr": (vcr.VcrModel, choices),
        "event_order": (event_order.EventOrderModel, {"target": torch.arange(B) % 3}),
        "image_order": (image_order.ImageOrderModel, {key: side_by_side(key, 2) for key in batch}),
    }
    for name, (head, task_batch) in heads.items():
        yield (
            f"{family}, {name}",
            head(pretrained(), TaskSpec(name, list("abc"))),
            batch | task_batch,
        )


def _unit_vectors(width: int) -> torch.Tensor:
    return torch.nn.functional.normalize(torch.randn(B, width))
