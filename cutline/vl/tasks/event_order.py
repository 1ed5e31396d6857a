"""Event ordering (Ma et al., section IV.E): is a sentence before, now or after a picture?"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.core.parquet import Row
from cutline.learn.objective import Batch, Step
from cutline.vl.networks.encoder import initialise
from cutline.vl.networks.pretraining import Pretraining
from cutline.vl.networks.task_model import TaskModel, TaskSpec
from cutline.vl.task_sets import RELATIONS, SEQUENCES, pages_in
from cutline.vl.tasks.kinds import EventOrderTask
from cutline.vl.tasks.task import Featurizer, ScoringContext, Task, as_items, outcome_row
from cutline.vl.training.collate import Collator, Example


class EventOrderModel(TaskModel):
    """A linear classifier of a sentence as before, at or after a picture."""

    def __init__(self, pretrained: Pretraining, spec: TaskSpec) -> None:
        super().__init__(pretrained, spec)
        self.head = initialise(nn.Linear(self.net.spec.width, len(spec.labels)))

    def scores(self, batch: Batch) -> Tensor:
        return self.head(self._pooled(batch))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"event_order": F.cross_entropy(self.scores(batch), batch["target"])}


class EventOrder(Task[EventOrderTask]):
    """The event ordering task, on VisualCOMET or on the neighbours in any sequences."""

    network = EventOrderModel
    about = "accuracy is the share of sentences correctly placed before, at or after a picture."

    def __init__(self, settings: EventOrderTask, family: str, sets: Sequence[Path]) -> None:
        super().__init__(settings, family, sets)
        table = SEQUENCES.read(sets[0])
        told = table.filter(pc.field("relation") != "now")["image_id"].unique()
        if len(told):  # VisualCOMET, whose test split has no befores or afters
            table = table.filter(pc.is_in(table["image_id"], told))
        else:
            rows = list(from_neighbours(table, settings.window))
            table = pa.Table.from_pylist(rows, SEQUENCES.columns)
        self.items = as_items(table, "sequence", np.ones(len(table), bool))

    def spec(self, train: pa.Table) -> TaskSpec:
        return TaskSpec("event_order", list(RELATIONS), self.settings.max_tokens)

    def step(
        self, rows: list[Row], collator: Collator, spec: TaskSpec, rng: np.random.Generator
    ) -> Step:
        target = torch.tensor([RELATIONS.index(row["relation"]) for row in rows])
        return collator.batch(_examples(rows)) | {"target": target}

    def predict(self, items: pa.Table, scoring: ScoringContext) -> list[dict[str, Any]]:
        rows = items.to_pylist()
        scores = scoring.running.over(scoring.model.scores, _examples(rows), scoring.collator)
        return list(map(_scored_row, rows, (RELATIONS[best] for best in scores.argmax(1))))

    def matched(self, train: pa.Table) -> pa.Table:
        return train.filter(pc.field("relation") == "now")

    def linear_problem(self, train: pa.Table, features: Featurizer) -> tuple[Any, np.ndarray]:
        return features(self.examples(train)), np.array(train["relation"].to_pylist())

    def linear_outcomes(
        self, items: pa.Table, features: Featurizer, model: Any
    ) -> list[dict[str, Any]]:
        predicted = model.predict(features(self.examples(items))).tolist()
        return list(map(_scored_row, items.to_pylist(), predicted))

    def baselines(self, train: pa.Table, scored: pa.Table) -> dict[str, list[dict[str, Any]]]:
        commonest = mode(sorted(train["relation"].to_pylist()))
        return {"majority": [_scored_row(row, commonest) for row in scored.to_pylist()]}


def from_neighbours(table: pa.Table, window: int) -> Iterator[Row]:
    """Pair each picture with its sentences, and those of the `window` pictures on either side."""
    for _, pages in pages_in(table):
        for (at, page), offset in product(enumerate(pages), range(-window, window + 1)):
            if len(pages) > 1 and 0 <= at + offset < len(pages):
                relation = RELATIONS[1 + np.sign(offset)]
                for other in pages[at + offset]:
                    name = f"{page[0]['id']} {other['id']}"
                    yield {**page[0], "id": name, "text": other["text"], "relation": relation}


def _examples(rows: list[Row]) -> list[Example]:
    return [Example.of(row["text"], row["image_id"]) for row in rows]


def _scored_row(row: Row, predicted: str) -> dict[str, Any]:
    right = float(predicted == row["relation"])
    by_relation = {f"accuracy/{row['relation']}": right}
    return outcome_row(row, row["relation"], predicted, accuracy=right, **by_relation)
