"""Visual question answering, as a choice among the commonest answers of the train split."""

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from cutline.artifacts.corpus import in_splits
from cutline.artifacts.fingerprints import as_matrix, read_fingerprints
from cutline.artifacts.parquet import Row
from cutline.artifacts.task_sets import VQA
from cutline.config.vl_tasks import VqaTask
from cutline.evaluation.vl.task import Scoring, Task, as_items, outcome_row
from cutline.evaluation.vl.vqa_accuracy import accuracy, normalise, spellings
from cutline.images.neighbours import first_matches
from cutline.models.objective import Step
from cutline.models.vl.task_heads import TaskSpec
from cutline.training.vl.feeder import Example, Feeder, Span

log = logging.getLogger(__name__)


def set_prefix(number: int) -> str:
    """What starts the picture ids of a task's further sets."""
    return f"extra {number}:" if number else ""


def question_example(family: str, question: str, image_id: str) -> Example:
    """VL-BERT fills in a blank after the question."""
    blank = [Span(segment=1, blanks=1)] if family == "vlbert" else []
    return Example([Span(question), *blank], image_id)


class Vqa(Task[VqaTask]):
    about = "VQA's official accuracy or, for a question with under four answers, an exact match."

    def __init__(self, settings: VqaTask, family: str, sets: Sequence[Path]) -> None:
        super().__init__(settings, family, sets)
        self.items, self._sets = _items(VQA.read(sets[0])), sets
        self._labels: list[str] = []

    def extended(self, train: pa.Table) -> pa.Table:
        """Further sets add no answer to the vocabulary, and no picture that is set aside."""
        own = read_fingerprints(self._sets[0])
        held = own.filter(pc.invert(pc.is_in(own["image_id"], train["image_id"].unique())))
        tables = [train]
        for number, path in enumerate(self._sets[1:], 1):
            prints = read_fingerprints(path)
            unseen = prints.filter(first_matches(as_matrix(prints), as_matrix(held)) < 0)
            table = in_splits(VQA.read(path), self.settings.train_on)
            table = table.filter(pc.is_in(table["image_id"], unseen["image_id"].combine_chunks()))
            answers = [list(map(self._as_known, each)) for each in table["answers"].to_pylist()]
            ids = pc.binary_join_element_wise(set_prefix(number), table["image_id"], "")
            columns = {name: table[name] for name in table.column_names}
            table = pa.table(columns | {"image_id": ids, "answers": answers}, VQA.columns)
            usable = np.array([any(a in self._numbers for a in each) for each in answers], bool)
            tables.append(_items(table.filter(usable)))
            log.info(
                "%d of the %d questions of %s have a known answer",
                usable.sum(),
                len(usable),
                path.name,
            )
        return pa.concat_tables(tables).combine_chunks()

    def prepare(self, model: Any, feeder: Feeder) -> None:
        if self.settings.start_from_words:
            texts = (re.sub("[_,]", " ", label) for label in self._labels)
            model.start_from_words([feeder.pieces.encode(text).ids for text in texts])

    def _as_known(self, answer: str) -> str:
        return answer if answer in self._numbers else normalise(answer)

    def spec(self, train: pa.Table) -> TaskSpec:
        self._labels = _commonest(train)[: self.settings.answers]
        softmax = self.settings.loss == "softmax"
        return TaskSpec("vqa", self._labels, self.settings.max_tokens, softmax=softmax)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self._labels)}

    def step(
        self, rows: list[Row], feeder: Feeder, spec: TaskSpec, rng: np.random.Generator
    ) -> Step:
        target = np.zeros((len(rows), len(spec.labels)), np.float32)
        for scores, row in zip(target, rows, strict=True):
            for answer in self._numbers.keys() & spellings(row["answers"]):
                scores[self._numbers[answer]] = accuracy(answer, row["answers"])
        return feeder.batch(self._examples(rows)) | {"target": torch.from_numpy(target)}

    def _examples(self, rows: list[Row]) -> list[Example]:
        return [question_example(self.family, row["text"], row["image_id"]) for row in rows]

    def _answers(self, rows: list[Row], scoring: Scoring) -> list[str]:
        best = scoring.running.over(
            scoring.model.scores, self._examples(rows), scoring.feeder, lambda s: s.argmax(1)
        )
        return [scoring.model.spec.labels[number] for number in best]

    def predict(self, items: pa.Table, scoring: Scoring) -> list[dict[str, Any]]:
        rows = items.to_pylist()
        return list(map(_marked, rows, self._answers(rows, scoring)))

    def baselines(self, train: pa.Table, scored: pa.Table) -> dict[str, list[dict[str, Any]]]:
        return {"majority": [_marked(row, self._labels[0]) for row in scored.to_pylist()]}

    def submit(self, items: pa.Table, scoring: Scoring, folder: Path) -> None:
        rows = items.to_pylist()
        entries = [
            {"question_id": int(row["id"]) if row["id"].isdecimal() else row["id"], "answer": text}
            for row, text in zip(rows, self._answers(rows, scoring), strict=True)
        ]
        (folder / "submission.json").write_text(json.dumps(entries), encoding="utf-8")


def _items(table: pa.Table) -> pa.Table:
    return as_items(table, "image_id", pc.greater(pc.list_value_length(table["answers"]), 0))


def _commonest(train: pa.Table) -> list[str]:
    """Every answer, by the share of its questions' answers that it has in all."""
    weights: dict[str, float] = defaultdict(float)
    for batch in train.select(["answers"]).to_batches(16_384):
        for answers in batch["answers"].to_pylist():
            for answer, count in Counter(spellings(answers)).items():
                weights[answer] += count / len(answers)
    return sorted(weights, key=lambda answer: (-weights[answer], answer))


def _marked(row: Row, predicted: str) -> dict[str, Any]:
    score = accuracy(predicted, row["answers"])
    by_type = {f"accuracy/{row['answer_type']}": score} if row["answer_type"] else {}
    return outcome_row(row, mode(row["answers"]), predicted, accuracy=score, **by_type)
