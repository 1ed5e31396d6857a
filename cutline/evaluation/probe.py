"""The linear probe: how well one linear layer on frozen features tells classes apart."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from cutline.core.errors import CutlineError, listing
from cutline.core.intervals import Estimate, share, share_over_draws
from cutline.core.results import Result, Scores
from cutline.corpus.artifact import LabelledSet, in_splits
from cutline.evaluation.features import ProbeFeatures
from cutline.evaluation.settings import ProbeSettings
from cutline.inference.logistic import FEW_SHOT_C, fit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Splits:
    """The pictures that a probe learns from, and those that it is scored on."""

    labelled: LabelledSet
    train: pa.Table
    scored: pa.Table

    @classmethod
    def of(cls, labelled: LabelledSet, score_on: Sequence[str]) -> "Splits":
        labels = labelled.labels.sort_by("image_id")  # so that row order changes nothing
        train, scored = in_splits(labels, ["train"]), in_splits(labels, score_on)
        known = set(train["label"].to_pylist())
        if len(known) < 2:
            raise CutlineError(f"{labelled.path}: a probe needs two classes in the train split")
        if not len(scored):
            raise CutlineError(
                f"{labelled.path}: has no pictures in {' or '.join(score_on)} to score; "
                "change the task's score_on, or set keep_splits: false for the set"
            )
        if unseen := set(scored["label"].to_pylist()) - known:
            log.warning(
                "these classes have no training picture, so are never predicted: %s",
                listing(sorted(unseen)),
            )
        return cls(labelled, train, scored)


def choose_c(x: np.ndarray, y: np.ndarray, choices: Sequence[float], seed: int) -> float:
    """Choose the C that scores best on a held-out fifth of each class. Ties go to the smallest."""
    rng = np.random.default_rng(seed)
    held = np.zeros(len(y), bool)
    for label in np.unique(y):
        members = rng.permutation(np.flatnonzero(y == label))
        held[members[: len(members) // 5]] = True
    if len(choices) == 1 or not held.any():
        return max(choices)
    return max(sorted(choices), key=lambda c: fit(x[~held], y[~held], c).score(x[held], y[held]))


def draw_shots(y: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the indices of `shots` pictures of each class, or of all in a smaller class."""
    return np.concatenate([rng.permutation(np.flatnonzero(y == k))[:shots] for k in np.unique(y)])


def probe(
    splits: Splits,
    features: ProbeFeatures,
    settings: ProbeSettings,
    model: str,
    task: str,
    predicted: np.ndarray | None = None,
) -> Scores:
    """Score a model. `predicted` takes the place of the logistic probe's own class numbers."""
    labelled = splits.labelled
    y, truth = labelled.class_numbers(splits.train), labelled.class_numbers(splits.scored)

    ids = pa.concat_tables([splits.train, splits.scored])["image_id"]

    @lru_cache(maxsize=1)  # the final features serve top1 and every few-shot size
    def vectors(step: int | None) -> tuple[np.ndarray, np.ndarray]:
        both = features.vectors(ids, step)
        return both[: len(y)], both[len(y) :]

    def logistic(step: int | None) -> np.ndarray:
        x, test = vectors(step)
        return np.asarray(fit(x, y, choose_c(x, y, settings.c, settings.seed)).predict(test))

    def few_shot(shots: int) -> Estimate:
        if (smallest := np.unique(y, return_counts=True)[1].min()) < shots:
            log.warning(
                "a class has only %d training pictures, too few for %d shots", smallest, shots
            )
        x, test = vectors(None)
        rng = np.random.default_rng([settings.seed, shots])  # the same draws for every model
        picks = [draw_shots(y, shots, rng) for _ in range(settings.draws)]
        correct = [fit(x[pick], y[pick], FEW_SHOT_C).predict(test) == truth for pick in picks]
        return share_over_draws(np.stack(correct), rng)

    # On problems this small, BLAS threads spend longer waiting for each other than working.
    with threadpool_limits(1 if len(y) < 10_000 else None):
        curve = features.snapshots if settings.snapshots else []
        final = logistic(None) if predicted is None or curve else predicted
        predicted = final if predicted is None else predicted
        estimates = {"top1": share(predicted == truth)}
        estimates |= {f"top1_{shots}shot": few_shot(shots) for shots in settings.shots}
        estimates |= {f"top1@{step}": share(logistic(step) == truth) for step in curve}
    if (named := features.named(splits.scored["image_id"])) is not None:
        estimates["zero_shot"] = share(named.to_numpy() == splits.scored["label"].to_numpy())
    if curve:
        estimates[f"top1@{features.steps}"] = share(final == truth)
    labels = list(labelled.classes)
    for number in np.unique(truth):
        estimates[f"top1/{labels[number]}"] = share(predicted[truth == number] == number)
    rows = zip(splits.scored.to_pylist(), predicted, strict=True)
    log.info("%s on %s: top-1 accuracy %.3f", model, task, estimates["top1"].value)
    return Scores(
        [Result(model, task, metric, *estimate) for metric, estimate in estimates.items()],
        [row | {"predicted": labels[number]} for row, number in rows],
        _describe(splits, settings),
    )


def _describe(splits: Splits, settings: ProbeSettings) -> str:
    protocol = {
        "logistic": "logistic regression on frozen, standardised features",
        "sgd": f"a linear layer on the frozen backbone, after {settings.sgd.epochs} epochs of SGD",
    }[settings.protocol]
    scored = " and ".join(sorted(set(splits.scored["split"].to_pylist()), reverse=True))
    few_shot = f" Few-shot figures are means of {settings.draws} draws." if settings.shots else ""
    return (
        f"Accuracy of {protocol}, fitted on {len(splits.train):,} train pictures and scored on "
        f"{len(splits.scored):,} {scored} pictures of {len(splits.labelled.classes)} classes."
        + few_shot
    )
