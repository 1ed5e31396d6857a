"""A pretrained encoder with the head of one downstream task."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.models.objective import Batch, Objective
from cutline.models.vl.encoder import TEXT_KEYS, for_each_text, initialise, token_at
from cutline.models.vl.pretraining import NO_TARGET, Pretraining, mean
from cutline.models.vl.vlbert import VlBertPretraining


@dataclass(frozen=True)
class TaskSpec:
    kind: str
    labels: list[str] = field(default_factory=list)  # answers, relations, or VCR's objects
    max_tokens: int = 60
    softmax: bool = False  # for VQA, in place of a sigmoid an answer
    separate: bool = False  # for VCR: one encoder for answers, and one for rationales


class TaskModel(Objective):
    """Batches hold a `target` too, except those that are only scored."""

    head: nn.Module

    def __init__(self, pretrained: Pretraining, spec: TaskSpec) -> None:
        super().__init__()
        self.net, self.spec = pretrained.net, spec

    def scores(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def _pooled(self, batch: Batch) -> Tensor:
        return self.net.pool(self.net.first_state(batch))


def _wide_head(width: int, activation: nn.Module, outputs: int) -> nn.Sequential:
    """UNITER's."""
    return nn.Sequential(
        nn.Linear(width, 2 * width),
        activation,
        nn.LayerNorm(2 * width, 1e-12),
        nn.Linear(2 * width, outputs),
    )


class Vqa(TaskModel):
    """`target` is (B, A): the accuracy that each answer would get."""

    def __init__(self, pretrained: Pretraining, spec: TaskSpec) -> None:
        super().__init__(pretrained, spec)
        width, answers = self.net.spec.width, len(spec.labels)
        self.block = pretrained.word_block if self.net.spec.family == "vlbert" else None
        head = (
            nn.Sequential(nn.Dropout(), nn.Linear(width, answers))
            if self.block
            else _wide_head(width, nn.GELU(), answers)
        )
        self.head = initialise(head)
        # Each sigmoid starts at 1 / A, and not at a half, which the first steps would go to undo.
        nn.init.constant_(head.get_parameter(f"{len(head) - 1}.bias"), -math.log(answers))

    @torch.no_grad()
    def start_from_words(self, answers: Sequence[Sequence[int]]) -> None:
        """Start each answer's weights as the mean embedding of its tokens.

        VL-BERT's blank then starts with what MLM knows, which a rare answer has no other way to
        learn. UNITER's head is not in the space of the words, and is left as it is.
        """
        if self.block:
            for row, tokens in zip(self.head.get_parameter("1.weight"), answers, strict=True):
                row.copy_(self.net.words.weight[list(tokens) or [0]].mean(0))

    def scores(self, batch: Batch) -> Tensor:
        if not self.block:
            return self.head(self._pooled(batch))
        blank = token_at(batch, batch["is_token"].sum(1, keepdim=True) - 2)  # the [MASK]
        return self.head(self.block(self.net.states_at(batch, blank)[0]))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits, target = self.scores(batch).float(), batch["target"]
        if self.spec.softmax:
            return {"vqa": F.cross_entropy(logits, F.normalize(target, p=1))}
        total = F.binary_cross_entropy_with_logits(logits, target, reduction="sum")
        return {"vqa": total / len(logits)}


class Vcr(TaskModel):
    """Text is (B, 4, T), a sequence a choice, and (B,) `rationale` says which question it is.

    VL-BERT also names each box's object: `objects` is (B, R).
    """

    def __init__(self, pretrained: Pretraining, spec: TaskSpec) -> None:
        super().__init__(pretrained, spec)
        width = self.net.spec.width
        self.block: nn.Module | None = (
            pretrained.region_block if isinstance(pretrained, VlBertPretraining) else None
        )
        choose = (
            nn.Sequential(nn.Dropout(), nn.Linear(width, 1))
            if self.block
            else _wide_head(width, nn.ReLU(), 2)
        )
        name = [nn.Linear(width, max(1, len(spec.labels)))] if self.block else []
        self.head = initialise(nn.ModuleList([choose, *name]))
        self.second: Vcr | None = copy.deepcopy(self) if spec.separate else None

    def _for(self, batch: Batch) -> "Vcr":
        return self.second if isinstance(self.second, Vcr) and batch["rationale"].any() else self

    def _run(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """(B, 4, 1 or 2) logits, and the loss on objects if there is one."""
        assert isinstance(self.head, nn.ModuleList)
        flat = {k: t.flatten(0, 1) if k in TEXT_KEYS else t for k, t in batch.items()}
        objects = for_each_text(batch["objects"], flat) if "objects" in batch else None
        named = None if objects is None else objects != NO_TARGET
        first, regions = self.net.states_at(flat, token_at(flat, 0), named)
        logits = self.head[0](self.net.pool(first)).float().unflatten(0, batch["tokens"].shape[:2])
        if objects is None or not self.block:
            return logits, None
        guesses = self.head[1](self.block(regions))
        return logits, mean(F.cross_entropy(guesses, objects[named], reduction="none"))

    def scores(self, batch: Batch) -> Tensor:
        return self._for(batch)._run(batch)[0][..., -1]

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits, objects = self._for(batch)._run(batch)
        # A cross-entropy over UNITER's two logits is a binary one on their difference.
        margins = logits[..., 0] if self.block else logits[..., 1] - logits[..., 0]
        is_right = F.one_hot(batch["target"], margins.shape[1]).float()
        name = "rationale" if batch["rationale"].any() else "answer"
        losses = {name: F.binary_cross_entropy_with_logits(margins, is_right)}
        return losses if objects is None else losses | {"objects": objects}

    def terms(self, batch: Batch) -> dict[str, int]:
        named = int((batch["objects"] != NO_TARGET).sum()) if "objects" in batch else 0
        return dict.fromkeys(("answer", "rationale"), len(batch["tokens"])) | {"objects": named}


class EventOrder(TaskModel):
    def __init__(self, pretrained: Pretraining, spec: TaskSpec) -> None:
        super().__init__(pretrained, spec)
        self.head = initialise(nn.Linear(self.net.spec.width, len(spec.labels)))

    def scores(self, batch: Batch) -> Tensor:
        return self.head(self._pooled(batch))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"event_order": F.cross_entropy(self.scores(batch), batch["target"])}


class ImageOrder(TaskModel):
    """A row is a pair, (B, 2, ...), with the earlier picture first.

    The score is a bilinear form less its transpose. Swapping the two only changes its sign, so
    the order in which they are shown tells the model nothing.
    """

    def __init__(self, pretrained: Pretraining, spec: TaskSpec) -> None:
        super().__init__(pretrained, spec)
        self.head = initialise(nn.Linear(self.net.spec.width, self.net.spec.width))

    def scores(self, batch: Batch) -> Tensor:
        """(B, H) for single pictures, for `before` to compare."""
        return self._pooled(batch)

    def before(self, vectors: Tensor) -> Tensor:
        """(..., N, H) to (..., N, N): the logit that the row's picture precedes the column's."""
        form = self.head(vectors) @ vectors.mT
        return (form - form.mT).float()

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        vectors = self.scores({key: tensor.flatten(0, 1) for key, tensor in batch.items()})
        return {
            "image_order": F.softplus(-self.before(vectors.unflatten(0, (-1, 2)))[:, 0, 1]).mean()
        }


TASK_MODELS: dict[str, type[TaskModel]] = {
    "vqa": Vqa,
    "vcr": Vcr,
    "event_order": EventOrder,
    "image_order": ImageOrder,
}


@torch.no_grad()
def copy_first_segment(pretrained: Pretraining) -> None:
    """Start the segments that pretraining never used as copies of the text's."""
    segments = pretrained.net.segments.weight
    segments[[2, 3] if pretrained.net.spec.family == "uniter" else [1]] = segments[0].clone()
