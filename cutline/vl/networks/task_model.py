"""A pretrained encoder with the head of one downstream task."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from cutline.learn.objective import Batch, Objective
from cutline.vl.networks.pretraining import Pretraining


@dataclass(frozen=True)
class TaskSpec:
    """The labels and options of a finetuned model's head."""

    kind: str
    labels: list[str] = field(default_factory=list)  # answers, relations, or VCR's objects
    max_tokens: int = 60
    softmax: bool = False  # for VQA, in place of a sigmoid an answer
    separate: bool = False  # for VCR: one encoder for answers, and one for rationales


class TaskModel(Objective):
    """The base class of finetuned models. Training batches also hold a `target`."""

    head: nn.Module

    def __init__(self, pretrained: Pretraining, spec: TaskSpec) -> None:
        super().__init__()
        self.net, self.spec = pretrained.net, spec

    def scores(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def _pooled(self, batch: Batch) -> Tensor:
        return self.net.pool(self.net.summary(batch))


def wide_head(width: int, activation: nn.Module, outputs: int) -> nn.Sequential:
    """Build UNITER's classifier: an MLP whose hidden layer is twice the model's width."""
    return nn.Sequential(
        nn.Linear(width, 2 * width),
        activation,
        nn.LayerNorm(2 * width, 1e-12),
        nn.Linear(2 * width, outputs),
    )


@torch.no_grad()
def copy_first_segment(pretrained: Pretraining) -> None:
    """Start the segments that pretraining never used as copies of the text's."""
    segments = pretrained.net.segments.weight
    segments[[2, 3] if pretrained.net.spec.family == "uniter" else [1]] = segments[0].clone()
