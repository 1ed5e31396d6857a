"""Visual question answering, as a choice among the commonest answers of the train split."""

import json
import logging
import math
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
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.core.parquet import Row
from cutline.corpus.artifact import in_splits
from cutline.corpus.fingerprints import as_matrix, read_fingerprints
from cutline.learn.objective import Batch, Step
from cutline.pictures.near_duplicates import first_matches
from cutline.vl.networks.encoder import initialise, token_at
from cutline.vl.networks.pretraining import Pretraining
from cutline.vl.networks.task_model import TaskModel, TaskSpec, wide_head
from cutline.vl.task_sets import VQA
from cutline.vl.tasks.kinds import VqaTask
from cutline.vl.tasks.task import Featurizer, ScoringContext, Task, as_items, outcome_row
from cutline.vl.tasks.vqa_accuracy import accuracy, normalise, spellings
from cutline.vl.training.collate import Collator, Example, Span

log = logging.getLogger(__name__)


def set_prefix(number: int) -> str:
    """Return the prefix that keeps the picture ids of a task's extra sets distinct."""
    return f"extra {number}:" if number else ""


def question_example(family: str, question: str, image_id: str) -> Example:
    """Build the input for a question. VL-BERT predicts at a [MASK] token that follows it."""
    blank = [Span(segment=1, blanks=1)] if family == "vlbert" else []
    return Example([Span(question), *blank], image_id)


class VqaModel(TaskModel):
    """A classifier over answers. `target` is (B, A): the accuracy that each answer would get."""

    def __init__(self, pretrained: Pretraining, spec: TaskSpec) -> None:
        super().__init__(pretrained, spec)
        width, answers = self.net.spec.width, len(spec.labels)
        self.block = pretrained.word_block if self.net.spec.family == "vlbert" else None
        head = (
            nn.Sequential(nn.Dropout(), nn.Linear(width, answers))
            if self.block
            else wide_head(width, nn.GELU(), answers)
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


class Vqa(Task[VqaTask]):
    """The VQA task, which is classification over the commonest training answers."""

    network = VqaModel
    uses_segments = True
    about = (
        "accuracy is VQA's official measure of agreement with the human answers. A question with "
        "fewer than four answers needs an exact match."
    )

    def __init__(self, settings: VqaTask, family: str, sets: Sequence[Path]) -> None:
        super().__init__(settings, family, sets)
        self.items, self._sets = _items(VQA.read(sets[0])), sets
        self._labels: list[str] = []

    def extended(self, train: pa.Table) -> pa.Table:
        """Add the extra sets' questions that have a known answer and no held-out picture."""
        main_prints = read_fingerprints(self._sets[0])
        held = main_prints.filter(
            pc.invert(pc.is_in(main_prints["image_id"], train["image_id"].unique()))
        )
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

    def prepare(self, model: Any, collator: Collator) -> None:
        if self.settings.start_from_words:
            texts = (re.sub("[_,]", " ", label) for label in self._labels)
            model.start_from_words([collator.pieces.encode(text).ids for text in texts])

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
        self, rows: list[Row], collator: Collator, spec: TaskSpec, rng: np.random.Generator
    ) -> Step:
        target = np.zeros((len(rows), len(spec.labels)), np.float32)
        for scores, row in zip(target, rows, strict=True):
            for answer in self._numbers.keys() & spellings(row["answers"]):
                scores[self._numbers[answer]] = accuracy(answer, row["answers"])
        return collator.batch(self._examples(rows)) | {"target": torch.from_numpy(target)}

    def _examples(self, rows: list[Row]) -> list[Example]:
        return [question_example(self.family, row["text"], row["image_id"]) for row in rows]

    def _answers(self, rows: list[Row], scoring: ScoringContext) -> list[str]:
        best = scoring.running.over(
            scoring.model.scores, self._examples(rows), scoring.collator, lambda s: s.argmax(1)
        )
        return [scoring.model.spec.labels[number] for number in best]

    def predict(self, items: pa.Table, scoring: ScoringContext) -> list[dict[str, Any]]:
        rows = items.to_pylist()
        return list(map(_scored_row, rows, self._answers(rows, scoring)))

    def linear_problem(self, train: pa.Table, features: Featurizer) -> tuple[Any, np.ndarray]:
        best = np.array([mode(spellings(answers)) for answers in train["answers"].to_pylist()])
        known = np.isin(best, self._labels)
        return features(self.examples(train.filter(known))), best[known]

    def linear_outcomes(
        self, items: pa.Table, features: Featurizer, model: Any
    ) -> list[dict[str, Any]]:
        pieces = (items[start : start + 4096] for start in range(0, len(items), 4096))
        predicted = [
            a for piece in pieces for a in model.predict(features(self.examples(piece))).tolist()
        ]
        return list(map(_scored_row, items.to_pylist(), predicted))

    def baselines(self, train: pa.Table, scored: pa.Table) -> dict[str, list[dict[str, Any]]]:
        return {"majority": [_scored_row(row, self._labels[0]) for row in scored.to_pylist()]}

    def submit(self, items: pa.Table, scoring: ScoringContext, folder: Path) -> None:
        rows = items.to_pylist()
        entries = [
            {"question_id": int(row["id"]) if row["id"].isdecimal() else row["id"], "answer": text}
            for row, text in zip(rows, self._answers(rows, scoring), strict=True)
        ]
        (folder / "submission.json").write_text(json.dumps(entries), encoding="utf-8")


def _items(table: pa.Table) -> pa.Table:
    return as_items(table, "image_id", pc.greater(pc.list_value_length(table["answers"]), 0))


def _commonest(train: pa.Table) -> list[str]:
    """Return all answers, commonest first. Each question's answers share one vote."""
    weights: dict[str, float] = defaultdict(float)
    for batch in train.select(["answers"]).to_batches(16_384):
        for answers in batch["answers"].to_pylist():
            for answer, count in Counter(spellings(answers)).items():
                weights[answer] += count / len(answers)
    return sorted(weights, key=lambda answer: (-weights[answer], answer))


def _scored_row(row: Row, predicted: str) -> dict[str, Any]:
    score = accuracy(predicted, row["answers"])
    by_type = {f"accuracy/{row['answer_type']}": score} if row["answer_type"] else {}
    return outcome_row(row, mode(row["answers"]), predicted, accuracy=score, **by_type)
