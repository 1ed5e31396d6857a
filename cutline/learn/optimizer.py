"""SGD or AdamW under a warm-up and a decay, with LookAhead."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Recipe:
    """The optimiser and schedule. With the model and the batches, this decides the result."""

    steps: int
    optimizer: str = "sgd"
    momentum: float = 0.9  # AdamW's first beta
    warmup_steps: int = 0
    clip: float | None = None
    lookahead_steps: int = 0
    lookahead_alpha: float = 0.5
    seed: int = 0
    linear_decay: bool = False  # in place of the cosine
    milestones: tuple[int, ...] = ()  # steps at which the rate drops tenfold, in place of that
    second_beta: float = 0.999
    epsilon: float = 1e-8


@dataclass(frozen=True)
class Group:
    """Parameters that share a peak rate and a weight decay."""

    parameters: list[nn.Parameter]
    lr: float
    weight_decay: float = 0.0


def rate_factor(step: int, recipe: Recipe) -> float:
    """Return the share of the peak learning rate for update number `step`, counted from 0.

    VirTex starts its warm-up at 0, which wastes an update; this one starts a step in.
    """
    if step < recipe.warmup_steps:
        return (step + 1) / recipe.warmup_steps
    if recipe.milestones:
        return float(0.1 ** sum(step >= milestone for milestone in recipe.milestones))
    progress = (step - recipe.warmup_steps) / (recipe.steps - recipe.warmup_steps)
    return 1 - progress if recipe.linear_decay else (1 + math.cos(math.pi * progress)) / 2


class Optimizer:
    """SGD or AdamW with a schedule and LookAhead.

    Its whole state is tensors, so a checkpoint needs no pickle.
    """

    def __init__(self, groups: Sequence[Group], recipe: Recipe) -> None:
        self._recipe = recipe
        self._groups = [group for group in groups if group.parameters]
        self.parameters = [p for group in self._groups for p in group.parameters]
        options = [
            {"params": g.parameters, "lr": g.lr, "weight_decay": g.weight_decay}
            for g in self._groups
        ]
        self._inner = (
            torch.optim.AdamW(
                options, betas=(recipe.momentum, recipe.second_beta), eps=recipe.epsilon, fused=True
            )
            if recipe.optimizer == "adamw"
            # Fused, it fails if parameters get their first gradients on different steps.
            else torch.optim.SGD(options, momentum=recipe.momentum)
        )
        self._slow = [p.detach().clone() for p in self.parameters if recipe.lookahead_steps]

    def zero_grad(self) -> None:
        self._inner.zero_grad()

    @torch.no_grad()
    def step(self, step: int) -> None:
        recipe = self._recipe
        for options, group in zip(self._inner.param_groups, self._groups, strict=True):
            options["lr"] = group.lr * rate_factor(step, recipe)
        self._inner.step()
        if recipe.lookahead_steps and (step + 1) % recipe.lookahead_steps == 0:
            for slow, fast in zip(self._slow, self.parameters, strict=True):
                fast.copy_(slow.lerp_(fast, recipe.lookahead_alpha))

    def state(self) -> dict[str, Tensor]:
        tensors = {f"{index}.slow": slow for index, slow in enumerate(self._slow)}
        for index, values in self._inner.state_dict()["state"].items():
            tensors |= {f"{index}.{name}": t for name, t in values.items() if t is not None}
        return {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}

    def load_state(self, tensors: dict[str, Tensor]) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, stored in tensors.items():
            number, name = key.split(".")
            parameter = self.parameters[int(number)]
            # Fused kernels walk memory in order, so the state needs its parameter's layout.
            has_parameter_shape = name != "step"
            tensor = (
                torch.empty_like(parameter).copy_(stored) if has_parameter_shape else stored.clone()
            )
            if name == "slow":
                self._slow[int(number)] = tensor
            else:
                state.setdefault(int(number), {})[name] = tensor
        self._inner.load_state_dict(self._inner.state_dict() | {"state": state})
