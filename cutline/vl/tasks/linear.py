"""The simple baselines of a task: logistic regression on words, or on frozen vectors."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from cutline.core.intervals import mean_over_groups
from cutline.core.outcomes import BAG_OF_WORDS, FROZEN, Outcome, as_table, values_of
from cutline.core.results import Result
from cutline.core.state import State
from cutline.core.summaries import results_of
from cutline.encoders.embedder import unit
from cutline.encoders.sentences import load_encoder
from cutline.vl.stages import LinearBaselines
from cutline.vl.tasks.kinds import task_class
from cutline.vl.tasks.splits import Splits, split_items
from cutline.vl.tasks.task import Features, Task
from cutline.vl.training.collate import Example
from cutline.vl.training.pictures import Pictures

MOST_EXAMPLES = 50_000
STRENGTHS = (0.1, 1.0, 10.0, 100.0)  # the inverse of the penalty
PICTURE_WEIGHTS = (0.3, 1.0)  # beside the text's 1


def run_baselines(stage: LinearBaselines, state: State) -> None:
    """They start from none of the models, so they are the same whichever are judged."""
    task = task_class(stage.settings.kind)(stage.settings, "uniter", [stage.data.pictures])
    splits = split_items(task.items, stage.settings)
    task.spec(splits.train)
    drawn = np.random.default_rng(0).permutation(len(splits.train))[:MOST_EXAMPLES]
    train = splits.train.take(np.sort(drawn))
    texts = sorted({_text(each) for each in task.examples(train)})
    _judge(task, train, splits, [_words(texts)], BAG_OF_WORDS, stage, stage.out)
    with state.scratch() as scratch:
        frozen = _Frozen(stage, task, train, splits, scratch)
        _judge(
            task,
            train,
            splits,
            list(map(frozen.weighted, PICTURE_WEIGHTS)),
            FROZEN,
            stage,
            stage.frozen,
        )


def _judge(
    task: Task[Any],
    train: pa.Table,
    splits: Splits,
    choices: Sequence[Features],
    name: str,
    stage: LinearBaselines,
    out: Path,
) -> None:
    """The features and the penalty are chosen as a model's checkpoint is."""
    tried = []
    for features in choices:
        x, y = task.linear_problem(train, features)
        for strength in STRENGTHS:
            model = _fit(x, y, strength)
            found = as_table(task.linear_outcomes(splits.tune, features, model))
            tried.append((mean_over_groups(*values_of(found, "accuracy")), features, model))
    tuned, features, model = max(tried, key=lambda each: each[0][0])
    rows = task.linear_outcomes(splits.scored, features, model) if len(splits.scored) else []
    results = [Result(name, stage.task_name, "val_accuracy", *tuned)]
    results += results_of([predictions := as_table(rows)], name, stage.task_name)
    with Outcome(predictions, results, f"{task.about} {splits.about}").write(out):
        pass


def _fit(x: Any, y: np.ndarray, strength: float) -> Any:
    if len(set(y)) < 2:
        return DummyClassifier().fit(x, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return LogisticRegression(C=strength, max_iter=100).fit(x, y)


def _text(example: Example) -> str:
    return " ".join(span.text for span in example.spans)


def _words(texts: Sequence[str]) -> Features:
    """TF-IDF of words and pairs of words. The mark stands in should the texts have none."""
    counter = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", max_features=5000)
    counter.fit([*texts, "_"])
    return lambda examples: counter.transform(list(map(_text, examples))).astype(np.float32)


class _Frozen:
    """A sentence encoder's vector, beside the mean of the picture's regions, each centred."""

    def __init__(
        self,
        stage: LinearBaselines,
        task: Task[Any],
        train: pa.Table,
        splits: Splits,
        scratch: Path,
    ) -> None:
        learned = task.examples(train)
        every = [*learned, *task.examples(splits.tune), *task.examples(splits.scored)]
        texts, ids = sorted(set(map(_text, every))), sorted({str(e.image_id) for e in every})
        vectors = load_encoder(stage.encoder.model).encode(texts, show_progress_bar=False)
        pictures = Pictures(stage.data, ids, scratch)
        means = np.stack([pictures[name].regions.features.mean(0, np.float32) for name in ids])
        self._texts = _centred(texts, vectors, list(map(_text, learned)))
        self._pictures = _centred(ids, means, [str(each.image_id) for each in learned])

    def weighted(self, weight: float) -> Features:
        return lambda examples: np.hstack(
            [
                self._texts(list(map(_text, examples))),
                weight * self._pictures([str(each.image_id) for each in examples]),
            ]
        )


def _centred(
    keys: Sequence[str], vectors: np.ndarray, learned: Sequence[str]
) -> Callable[[Sequence[str]], np.ndarray]:
    rows = {key: row for row, key in enumerate(keys)}
    centred = unit(vectors - vectors[[rows[key] for key in learned]].mean(0))
    return lambda asked: centred[[rows[key] for key in asked]]
