"""Visual commonsense reasoning: choose an answer of four, and then a rationale of four."""

import copy
import csv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import torch.nn.functional as F
from scipy.special import softmax
from torch import Tensor, nn

from cutline.core.parquet import Row
from cutline.learn.objective import Batch, Step
from cutline.vl.networks.encoder import TEXT_KEYS, for_each_text, initialise
from cutline.vl.networks.pretraining import NO_TARGET, Pretraining, mean
from cutline.vl.networks.task_model import TaskModel, TaskSpec, wide_head
from cutline.vl.networks.vlbert import VlBertPretraining
from cutline.vl.readers.vcr import CHOICES
from cutline.vl.task_sets import VCR
from cutline.vl.tasks.kinds import VcrTask
from cutline.vl.tasks.task import ScoringContext, Task, as_items, outcome_row
from cutline.vl.training.collate import Collator, Example, Span

# VL-BERT calls people by names that say nothing of their gender.
_NAMES = "Alex Sam Robin Jordan Taylor Morgan Casey Jamie Riley Quinn Avery Drew".split()


class VcrModel(TaskModel):
    """Scores VCR's four choices.

    The text is (B, 4, T), one sequence per choice, and (B,) `rationale` tells whether the choices
    are answers or rationales.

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
            else wide_head(width, nn.ReLU(), 2)
        )
        name = [nn.Linear(width, max(1, len(spec.labels)))] if self.block else []
        self.head = initialise(nn.ModuleList([choose, *name]))
        self.second: VcrModel | None = copy.deepcopy(self) if spec.separate else None

    def _model_for(self, batch: Batch) -> "VcrModel":
        return (
            self.second if isinstance(self.second, VcrModel) and batch["rationale"].any() else self
        )

    def _run(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Return (B, 4, 1 or 2) logits, and the object classification loss if there is one."""
        assert isinstance(self.head, nn.ModuleList)
        flat = {k: t.flatten(0, 1) if k in TEXT_KEYS else t for k, t in batch.items()}
        objects = for_each_text(batch["objects"], flat) if "objects" in batch else None
        named = None if objects is None else objects != NO_TARGET
        read, regions = self.net.states_at(flat, self.net.read(flat), named)
        pooled = self.net.pool(self.net.summary_of(read, flat))
        logits = self.head[0](pooled).float().unflatten(0, batch["tokens"].shape[:2])
        if objects is None or not self.block:
            return logits, None
        guesses = self.head[1](self.block(regions))
        return logits, mean(F.cross_entropy(guesses, objects[named], reduction="none"))

    def scores(self, batch: Batch) -> Tensor:
        return self._model_for(batch)._run(batch)[0][..., -1]

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits, objects = self._model_for(batch)._run(batch)
        # A cross-entropy over UNITER's two logits is a binary one on their difference.
        margins = logits[..., 0] if self.block else logits[..., 1] - logits[..., 0]
        is_right = F.one_hot(batch["target"], margins.shape[1]).float()
        name = "rationale" if batch["rationale"].any() else "answer"
        losses = {name: F.binary_cross_entropy_with_logits(margins, is_right)}
        return losses if objects is None else losses | {"objects": objects}

    def terms(self, batch: Batch) -> dict[str, int]:
        named = int((batch["objects"] != NO_TARGET).sum()) if "objects" in batch else 0
        return dict.fromkeys(("answer", "rationale"), len(batch["tokens"])) | {"objects": named}


class Vcr(Task[VcrTask]):
    """The VCR task, which trains on answers and on rationales in every step."""

    network = VcrModel
    uses_segments = True
    about = (
        "answer_accuracy is Q→A, rationale_accuracy is QA→R, given the right answer, and accuracy "
        "is Q→AR, which needs both."
    )
    sequences = 2 * CHOICES

    def __init__(self, settings: VcrTask, family: str, sets: Sequence[Path]) -> None:
        super().__init__(settings, family, sets)
        table = VCR.read(sets[0])
        labelled = pc.and_(table["answer"].is_valid(), table["rationale"].is_valid())
        self.items = as_items(table, "image_id", labelled)

    def spec(self, train: pa.Table) -> TaskSpec:
        objects = sorted(pc.list_flatten(train["objects"]).unique().to_pylist())
        given = self.settings.separate
        separate = self.family == "vlbert" if given is None else given
        return TaskSpec("vcr", objects, self.settings.max_tokens, separate=separate)

    def words(self, items: pa.Table) -> np.ndarray:
        words = pc.list_value_length(items["question"]).to_numpy()
        for name in ("answers", "rationales"):
            lengths = pc.list_value_length(pc.list_flatten(items[name])).to_numpy()
            words = words + lengths.reshape(-1, CHOICES).max(1)
        return np.asarray(words)

    def example(self, row: Row, answer: int, rationale: int | None = None) -> Example:
        parts = [row["question"], row["answers"][answer]]
        parts += [] if rationale is None else [row["rationales"][rationale]]
        if self.family == "uniter":
            segments = [0, 2, 3]
        else:
            parts, segments = [[w for part in parts[:-1] for w in part], parts[-1]], [0, 1]
        return Example(list(map(self._span, parts, segments)), row["image_id"])

    def _span(self, words: list[Row], segment: int) -> Span:
        text, tags = "", []
        for word in words:
            spelt, number = word["word"], word["object"]
            if number and spelt == "person" and self.family == "vlbert":
                spelt = _NAMES[(number - 1) % len(_NAMES)]
            text += " " * bool(text)
            tags += [(len(text), len(text) + len(spelt), number)] if number else []
            text += spelt
        return Span(text, segment, tags)

    def _batch(
        self, rows: Sequence[Row], collator: Collator, answers: Sequence[int] | None
    ) -> Batch:
        """Build a batch of the answer choices or, given each row's answer, of the rationales."""
        examples = [
            self.example(row, choice) if answers is None else self.example(row, answers[i], choice)
            for i, row in enumerate(rows)
            for choice in range(CHOICES)
        ]
        flat = replace(collator, only_given=self.family == "vlbert").batch(examples, texts=CHOICES)
        del flat["words"]
        batch = {k: t.unflatten(0, (-1, CHOICES)) if k in TEXT_KEYS else t for k, t in flat.items()}
        return batch | {"rationale": torch.full([len(rows)], answers is not None)}

    def step(
        self, rows: list[Row], collator: Collator, spec: TaskSpec, rng: np.random.Generator
    ) -> Step:
        """Build a training step's two batches: one to choose the answer, and one the rationale."""
        batches = []
        for name, given in (("answer", None), ("rationale", [row["answer"] for row in rows])):
            batch = self._batch(rows, collator, given)
            batch["target"] = torch.tensor([row[name] for row in rows])
            if self.family == "vlbert" and "boxes" in batch:
                batch["objects"] = torch.full(batch["is_region"].shape, NO_TARGET)
                for targets, row in zip(batch["objects"], rows, strict=True):
                    numbers = list(map(spec.labels.index, row["objects"]))
                    # The first region is the whole picture, which has no class.
                    targets[1 : 1 + len(numbers)] = torch.tensor(numbers)
            batches.append(batch)
        return batches

    def _scores(
        self, rows: Sequence[Row], scoring: ScoringContext, given: Sequence[int] | None
    ) -> Any:
        return scoring.running(scoring.model.scores, self._batch(rows, scoring.collator, given))

    def _pieces(self, items: pa.Table, scoring: ScoringContext) -> Any:
        size = max(1, scoring.running.at_once // CHOICES)
        return (batch.to_pylist() for batch in items.to_batches(size) if len(batch))

    def predict(self, items: pa.Table, scoring: ScoringContext) -> list[dict[str, Any]]:
        predictions = []
        for rows in self._pieces(items, scoring):
            answers = self._scores(rows, scoring, None).argmax(1)
            rationales = self._scores(rows, scoring, [row["answer"] for row in rows]).argmax(1)
            for row, answer, rationale in zip(rows, answers, rationales, strict=True):
                shown = row | {"text": _format_words(row["question"])}
                truth = _format_choice(row, row["answer"], row["rationale"])
                marks = _accuracies(answer == row["answer"], rationale == row["rationale"])
                predictions.append(
                    outcome_row(shown, truth, _format_choice(row, answer, rationale), **marks)
                )
        return predictions

    def baselines(self, train: pa.Table, scored: pa.Table) -> dict[str, list[dict[str, Any]]]:
        rows = scored.select(["id", "group", "image_ids", "text"]).to_pylist()
        return {
            "chance": [
                outcome_row(r, "", "", **_accuracies(1 / CHOICES, 1 / CHOICES)) for r in rows
            ]
        }

    def submit(self, items: pa.Table, scoring: ScoringContext, folder: Path) -> None:
        """Write the leaderboard file.

        Rationales are scored under each of the four answers, since the correct one is unknown.
        """
        four = range(CHOICES)
        header = ["annot_id", *(f"answer_{i}" for i in four)]
        header += [f"rationale_conditioned_on_a{i}_{j}" for i in four for j in four]
        with (folder / "leaderboard.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(header)
            for rows in self._pieces(items, scoring):
                given = [None, *([answer] * len(rows) for answer in four)]
                shares = np.hstack([softmax(self._scores(rows, scoring, g), axis=1) for g in given])
                writer.writerows(
                    [_escape_formula(r["id"]), *s] for r, s in zip(rows, shares, strict=True)
                )


def _accuracies(answer: float, rationale: float) -> dict[str, float]:
    return {
        "answer_accuracy": float(answer),
        "rationale_accuracy": float(rationale),
        "accuracy": float(answer * rationale),
    }


def _format_words(words: list[Row]) -> str:
    return " ".join(f"[{w['word']} {w['object']}]" if w["object"] else w["word"] for w in words)


def _format_choice(row: Row, answer: int, rationale: int) -> str:
    return (
        f"{_format_words(row['answers'][answer])} | {_format_words(row['rationales'][rationale])}"
    )


def _escape_formula(text: str) -> str:
    """Escape an id that a spreadsheet would take for a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
