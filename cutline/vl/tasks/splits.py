"""Split a task's examples into disjoint sets for training, checkpoint selection and scoring."""

import math
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from cutline.core.errors import CutlineError
from cutline.corpus.artifact import in_splits
from cutline.corpus.collect import unit_hash
from cutline.vl.tasks.kinds import FinetuneTask


@dataclass(frozen=True)
class TaskSplits:
    """The examples to train on, to choose a checkpoint on, to score, and to submit."""

    train: pa.Table
    tune: pa.Table
    scored: pa.Table  # empty if the answers of all that is held out are hidden
    test: pa.Table  # for a submission, with answers or without
    about: str  # in words, for the report


def split_items(items: pa.Table, settings: FinetuneTask) -> TaskSplits:
    """Split the examples, holding out a slice of train if val cannot choose the checkpoint."""
    known = items.filter(items["labelled"])
    held: dict[str, pa.Table] = {
        name: table
        for name in ("test", "val")
        if name not in settings.train_on and len(table := in_splits(known, [name]))
    }
    first: str = next(iter(held), "test")
    name, test = settings.score_on or first, in_splits(items, ["test"])
    if name not in held and not (name == "test" and len(test)):
        raise CutlineError(
            f"{settings.data[2]} has no examples in {settings.score_on or 'val or test'} to score; "
            "change score_on or train_on, or set keep_splits: false for the set"
        )
    train = in_splits(known, settings.train_on)
    groups = sorted(train["group"].unique().to_pylist(), key=lambda name: unit_hash(name.encode()))
    if len(groups) < 2:
        raise CutlineError(
            f"{settings.data[2]} has fewer than two pictures or sequences to train on"
        )
    if name != "val" and "val" in held:
        tune, tuned_on = held["val"], "val"
    else:
        sliced = pc.is_in(
            train["group"], pa.array(groups[: math.ceil(settings.tune_share * len(groups))])
        )
        train, tune, tuned_on = (
            train.filter(pc.invert(sliced)),
            train.filter(sliced),
            "a slice of train",
        )
    scored_on = (
        f"Scored on {name}."
        if name in held
        else "Only the data set's server can score the test split."
    )
    return TaskSplits(
        train.combine_chunks(),
        tune,
        held.get(name, known[:0]),
        test,
        f"{scored_on} Each checkpoint is chosen on {tuned_on}, which val_accuracy is from.",
    )
