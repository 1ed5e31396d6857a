"""One stage of the graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cutline.config import jobs

PLANS = "data/plan"


@dataclass(frozen=True)
class Stage:
    name: str
    module: str  # in stages/
    job: jobs.Job
    inputs: Sequence[str]

    @property
    def plan(self) -> str:
        return f"{PLANS}/{self.name}.json"


def stage(module: str, names: Sequence[str], job: jobs.Job, inputs: Iterable[str | None]) -> Stage:
    return Stage("-".join([module, *names]), module, job, [path for path in inputs if path])
