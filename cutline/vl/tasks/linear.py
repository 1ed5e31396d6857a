"""The simple baselines of a task: logistic regression on words, or on frozen vectors."""

import warnings
from collections.abc import Sequence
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
from cutline.vl.jobs import LinearBaselinesJob
from cutline.vl.tasks.frozen_vectors import MAX_EXAMPLES, FrozenVectors, text_of
from cutline.vl.tasks.kinds import task_class
from cutline.vl.tasks.splits import TaskSplits, split_items
from cutline.vl.tasks.task import Featurizer, Task
from cutline.vl.training.collate import Example

STRENGTHS = (0.1, 1.0, 10.0, 100.0)  # the inverse of the penalty
PICTURE_WEIGHTS = (0.3, 1.0)  # beside the text's 1
FIT_WEIGHT = 3.0  # of the cosine between a picture and its text's prediction
FOLDS = 5


def run_baselines(job: LinearBaselinesJob, state: State) -> None:
    """Fit and score both baselines.

    They use no pretrained model of ours, so a task needs them only once.
    """
    task = task_class(job.settings.kind)(job.settings, "uniter", [job.data.pictures])
    splits = split_items(task.items, job.settings)
    task.spec(splits.train)
    drawn = np.random.default_rng(0).permutation(len(splits.train))[:MAX_EXAMPLES]
    train = splits.train.take(np.sort(drawn))
    texts = sorted({text_of(each) for each in task.examples(train)})
    _fit_and_score(task, train, splits, [_tfidf_features(texts)], BAG_OF_WORDS, job, job.out)
    others = [*task.examples(splits.tune), *task.examples(splits.scored)]
    with state.scratch() as scratch:
        frozen = FrozenVectors(job.encoder.model, job.data, task.examples(train), others, scratch)
    fit = [frozen.fit(folds)] if len(folds := _folds(task, task.matched(train))) > 1 else []

    def weighted(weight: float) -> Featurizer:
        return lambda examples: np.hstack(
            [
                frozen.texts(examples),
                weight * frozen.pictures(examples),
                *(FIT_WEIGHT * f(examples) for f in fit),
            ]
        )

    _fit_and_score(
        task, train, splits, list(map(weighted, PICTURE_WEIGHTS)), FROZEN, job, job.frozen
    )


def _folds(task: Task[Any], items: pa.Table) -> list[list[Example]]:
    folds = np.unique(items["group"].to_numpy(), return_inverse=True)[1] % FOLDS
    return [task.examples(items.filter(folds == fold)) for fold in np.unique(folds)]


def _fit_and_score(
    task: Task[Any],
    train: pa.Table,
    splits: TaskSplits,
    choices: Sequence[Featurizer],
    name: str,
    job: LinearBaselinesJob,
    out: Path,
) -> None:
    """Choose the features and penalty on the tuning split, as for a checkpoint, and score."""
    tried = []
    for features in choices:
        x, y = task.linear_problem(train, features)
        for strength in STRENGTHS:
            model = _fit(x, y, strength)
            tune_predictions = as_table(task.linear_outcomes(splits.tune, features, model))
            tried.append(
                (mean_over_groups(*values_of(tune_predictions, "accuracy")), features, model)
            )
    tuned, features, model = max(tried, key=lambda each: each[0][0])
    rows = task.linear_outcomes(splits.scored, features, model) if len(splits.scored) else []
    results = [Result(name, job.task_name, "val_accuracy", *tuned)]
    results += results_of([predictions := as_table(rows)], name, job.task_name)
    with Outcome(predictions, results, f"{task.about} {splits.about}").write(out):
        pass


def _fit(x: Any, y: np.ndarray, strength: float) -> Any:
    if len(set(y)) < 2:
        return DummyClassifier().fit(x, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return LogisticRegression(C=strength, max_iter=100).fit(x, y)


def _tfidf_features(texts: Sequence[str]) -> Featurizer:
    """Fit TF-IDF on words and bigrams. The added "_" avoids an empty vocabulary."""
    counter = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", max_features=5000)
    counter.fit([*texts, "_"])
    return lambda examples: counter.transform(list(map(text_of, examples))).astype(np.float32)
