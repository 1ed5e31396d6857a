"""Image ordering (Ma et al., section IV.E): which of two pictures comes first, and so the order."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.core.errors import CutlineError
from cutline.core.parquet import Row, schema
from cutline.corpus.fingerprints import read_fingerprints
from cutline.learn.objective import Batch, Step
from cutline.vl.networks.encoder import initialise
from cutline.vl.networks.pretraining import Pretraining
from cutline.vl.networks.task_model import TaskModel, TaskSpec
from cutline.vl.task_sets import SEQUENCES, pages_in
from cutline.vl.tasks.kinds import ImageOrderTask
from cutline.vl.tasks.orders import edit_distance, likeliest_order
from cutline.vl.tasks.task import Featurizer, ScoringContext, Task, count_words, outcome_row
from cutline.vl.training.collate import Collator, Example

SHORTEST, LONGEST = 3, 500
TIE = 1e-4  # a smaller logit is rounding
_DRAWS = 20  # random orders of each sequence, for chance
_PAIRS = schema(
    id=pa.string(),
    group=pa.string(),
    split=pa.string(),
    text=pa.string(),
    image_ids=pa.list_(pa.string()),
    labelled=pa.bool_(),
    earlier=pa.int32(),  # places in the sequence
    later=pa.int32(),
)


@dataclass(frozen=True)
class _Pages:
    """The pictures of one sequence, with a seed for shuffling them."""

    examples: list[Example]  # in their true order
    seed: int  # from their contents alone

    def shuffle(self, draw: int = 0) -> np.ndarray:
        return np.random.default_rng([self.seed, draw]).permutation(len(self.examples))


@torch.no_grad()
def pair_scores(model: Any, vectors: np.ndarray, device: torch.device) -> np.ndarray:
    """Return the (N, N) logits that the row's picture precedes the column's."""
    return _without_rounding(model.before(torch.from_numpy(vectors).to(device)).cpu().numpy())


def _without_rounding(logits: np.ndarray) -> np.ndarray:
    return np.where(np.abs(logits) < TIE, 0, logits)


class ImageOrderModel(TaskModel):
    """Scores which of two pictures is earlier.

    A batch row is a pair, (B, 2, ...), with the earlier picture first.

    The score is a bilinear form less its transpose. Swapping the two only changes its sign, so
    the order in which they are shown tells the model nothing.
    """

    def __init__(self, pretrained: Pretraining, spec: TaskSpec) -> None:
        super().__init__(pretrained, spec)
        self.head = initialise(nn.Linear(self.net.spec.width, self.net.spec.width))

    def scores(self, batch: Batch) -> Tensor:
        """Return (B, H) vectors of single pictures, for `before` to compare."""
        return self._pooled(batch)

    def before(self, vectors: Tensor) -> Tensor:
        """Map (..., N, H) to (..., N, N) logits that the row's picture precedes the column's."""
        form = self.head(vectors) @ vectors.mT
        return (form - form.mT).float()

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        vectors = self.scores({key: tensor.flatten(0, 1) for key, tensor in batch.items()})
        return {
            "image_order": F.softplus(-self.before(vectors.unflatten(0, (-1, 2)))[:, 0, 1]).mean()
        }


class ImageOrder(Task[ImageOrderTask]):
    """The image ordering task, whose examples are all pairs of pictures within a sequence."""

    network = ImageOrderModel
    sequences = 2

    def __init__(self, settings: ImageOrderTask, family: str, sets: Sequence[Path]) -> None:
        super().__init__(settings, family, sets)
        self.about = (
            "accuracy is the share of picture pairs in the right order, and a tie counts as half. "
            "edit_distance is the number of edits from the predicted order to the true one, "
            "divided by the sequence's length, so lower is better."
        ) + " The split is by pair, so train and val share sequences." * (
            settings.split_by == "pair"
        )
        self._pages: dict[str, _Pages] = {}
        fingerprints = {
            row["image_id"]: row["fingerprint"] for row in read_fingerprints(sets[0]).to_pylist()
        }
        table = SEQUENCES.read(sets[0]).filter(pc.field("relation") == "now")
        pairs = []
        for name, rows_by_page in pages_in(table):
            pages = [rows[0] for rows in rows_by_page]
            if len(pages) > LONGEST:
                raise CutlineError(f"the sequence {name} has over {LONGEST} pictures; split it")
            if len(pages) >= SHORTEST:
                contents = sorted(
                    fingerprints[page["image_id"]] + page["text"].encode() for page in pages
                )
                seed = int.from_bytes(hashlib.sha256(b"".join(contents)).digest()[:8])
                examples = [Example.of(page["text"], page["image_id"]) for page in pages]
                self._pages[name] = _Pages(examples, seed)
                pairs += self._pairs(name, pages)
        if not pairs:
            raise CutlineError(f"{settings.sequences} has no sequence of three pictures or more")
        self.items = pa.Table.from_pylist(pairs, _PAIRS)

    def _pairs(self, name: str, pages: list[Row]) -> list[Row]:
        rng, pairs = np.random.default_rng(self._pages[name].seed), list[Row]()
        for (earlier, first), (later, second) in combinations(enumerate(pages), 2):
            by_pair = "train" if rng.random() < 0.5 else "val"
            pairs.append(
                {
                    "id": f"{name} {earlier} {later}",
                    "group": name,
                    "split": by_pair if self.settings.split_by == "pair" else first["split"],
                    "text": "",
                    "image_ids": [first["image_id"], second["image_id"]],
                    "labelled": True,
                    "earlier": earlier,
                    "later": later,
                }
            )
        return pairs

    def spec(self, train: pa.Table) -> TaskSpec:
        return TaskSpec("image_order", max_tokens=self.settings.max_tokens)

    def _pair_examples(self, row: Row) -> list[Example]:
        return [self._pages[row["group"]].examples[row[key]] for key in ("earlier", "later")]

    def words(self, items: pa.Table) -> np.ndarray:
        rows = items.select(["group", "earlier", "later"]).to_pylist()
        texts = [example.spans[0].text for row in rows for example in self._pair_examples(row)]
        return np.asarray(count_words(pa.chunked_array([texts])).reshape(-1, 2).max(1))

    def step(
        self, rows: list[Row], collator: Collator, spec: TaskSpec, rng: np.random.Generator
    ) -> Step:
        """Build a batch. Some pairs lose their captions, so the model learns to do without them."""
        drops = rng.random(len(rows)) < self.settings.drop_captions
        examples = [
            Example.of("", example.image_id) if drop else example
            for row, drop in zip(rows, drops, strict=True)
            for example in self._pair_examples(row)
        ]
        return {key: t.unflatten(0, (-1, 2)) for key, t in collator.batch(examples).items()}

    def predict(self, items: pa.Table, scoring: ScoringContext) -> list[dict[str, Any]]:
        return self._outcomes(
            items,
            lambda examples: scoring.running.over(scoring.model.scores, examples, scoring.collator),
            lambda vectors: pair_scores(scoring.model, vectors, scoring.running.device),
        )

    def examples(self, items: pa.Table) -> list[Example]:
        names = items["group"].unique().to_pylist()
        return [each for name in names for each in self._pages[name].examples]

    def linear_problem(self, train: pa.Table, features: Featurizer) -> tuple[Any, np.ndarray]:
        """Represent a pair as the difference of its features, and include it in both orders."""
        earlier, later = zip(*map(self._pair_examples, train.to_pylist()), strict=True)
        x = features([*earlier, *later]) - features([*later, *earlier])
        return x, np.repeat([1, 0], len(train))

    def linear_outcomes(
        self, items: pa.Table, features: Featurizer, model: Any
    ) -> list[dict[str, Any]]:
        def margins(earliness: np.ndarray) -> np.ndarray:
            return _without_rounding(earliness[:, None] - earliness)

        return self._outcomes(
            items, lambda examples: model.decision_function(features(examples)), margins
        )

    def _outcomes(
        self,
        items: pa.Table,
        encode: Callable[[list[Example]], np.ndarray],
        compare: Callable[[np.ndarray], np.ndarray],
    ) -> list[dict[str, Any]]:
        """Score pairs and whole orders. Each sequence is shuffled before the model sees it."""
        shown = {name: self._pages[name].shuffle() for name in items["group"].unique().to_pylist()}
        vectors = encode(
            [self._pages[name].examples[at] for name, order in shown.items() for at in order]
        )
        ends = np.cumsum(list(map(len, shown.values())))
        logits, sequence_rows = {}, []
        for (name, places), sequence_vectors in zip(
            shown.items(), np.split(vectors, ends[:-1]), strict=True
        ):
            scores, back = compare(sequence_vectors), places.argsort()
            logits[name] = scores[np.ix_(back, back)]
            sequence_rows.append(self._sequence_row(name, [places[likeliest_order(scores)]]))
        pairs = []
        for row in items.to_pylist():
            sign = int(np.sign(logits[row["group"]][row["earlier"], row["later"]]))
            predicted = ("after", "a tie", "before")[sign + 1]
            pairs.append(outcome_row(row, "before", predicted, accuracy=(sign + 1) / 2))
        return pairs + sequence_rows

    def _sequence_row(self, name: str, orders: list[np.ndarray]) -> dict[str, Any]:
        examples = self._pages[name].examples
        truth = range(len(examples))
        distance = np.mean([edit_distance(order.tolist(), truth) for order in orders]) / len(truth)
        about = {"id": name, "group": name, "image_ids": [each.image_id for each in examples]}
        about["text"] = "\n".join(each.spans[0].text for each in examples)
        spelt = (" ".join(str(place + 1) for place in order) for order in (truth, orders[0]))
        return outcome_row(about, *spelt, edit_distance=float(distance))

    def baselines(self, train: pa.Table, scored: pa.Table) -> dict[str, list[dict[str, Any]]]:
        pairs = [outcome_row(row, "before", "a tie", accuracy=0.5) for row in scored.to_pylist()]
        sequence_rows = [
            self._sequence_row(name, list(map(self._pages[name].shuffle, range(_DRAWS))))
            for name in scored["group"].unique().to_pylist()
        ]
        return {"chance": pairs + sequence_rows}

    def pictures(self, items: pa.Table) -> list[str]:
        return [str(each.image_id) for each in self.examples(items)]
