"""The report's section on bias: what dominates the captions, and how models score on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cutline.adapt.comparison import MRR, Comparison
from cutline.core.intervals import Estimate, mean_over_groups, share
from cutline.core.outcomes import Outcome
from cutline.core.parquet import grouped
from cutline.core.results import Scores
from cutline.corpus.fingerprints import as_matrix, read_fingerprints
from cutline.evaluation.jobs import BiasInputs
from cutline.evaluation.topics import KINDS, TOPICS
from cutline.pictures.near_duplicates import first_matches

TOPICS_SHOWN = 8  # of each kind
MIN_SCORED_PICTURES = 5  # scored pictures


@dataclass(frozen=True)
class Topic:
    """A name that captions mention, with its count of pictures and the models' scores on them."""

    name: str
    pictures: int
    scores: list[Estimate | None]  # one for each measure


@dataclass(frozen=True)
class CorpusBias:
    """The commonest topics of one corpus, with their scores."""

    corpus: str
    measures: list[str]
    overall: Topic
    kinds: dict[str, list[Topic]]  # the commonest of each


def bias_of(name: str, inputs: BiasInputs) -> CorpusBias:
    """Score every model on the pictures of each of a corpus's commonest topics."""
    topics = pl.DataFrame(
        TOPICS.read(inputs.topics), dict.fromkeys(("image_id", "kind", "name"), pl.String)
    )
    measures = {
        label: table for label, table in _measures(inputs) if len(table) >= MIN_SCORED_PICTURES
    }

    def topic(label: str, ids: list[str]) -> Topic:
        topic_scores = (
            values.filter(pl.col("image_id").is_in(ids)) for values in measures.values()
        )
        return Topic(label, len(ids), list(map(_estimate, topic_scores)))

    commonest = (
        topics.group_by("kind", "name")
        .agg("image_id")
        .sort(pl.col("image_id").list.len(), "name", descending=[True, False])
    )
    kinds = {
        kind: [
            topic(*row[1:]) for row in commonest.filter(kind=kind).head(TOPICS_SHOWN).iter_rows()
        ]
        for kind in KINDS
    }
    everything = topic("All pictures", read_fingerprints(inputs.corpus)["image_id"].to_pylist())
    return CorpusBias(
        name,
        list(measures),
        everything,
        {kind: top_topics for kind, top_topics in kinds.items() if top_topics},
    )


def _estimate(rows: pl.DataFrame) -> Estimate | None:
    if rows["image_id"].n_unique() < MIN_SCORED_PICTURES:
        return None
    values = rows["value"].to_numpy()
    return (
        share(values)
        if values.dtype == bool
        else mean_over_groups(values, rows["image_id"].to_numpy())
    )


def _measures(inputs: BiasInputs) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield each measure's label and table.

    The table has a `value` for every scored example, and the `image_id` of its picture in the
    corpus.
    """
    for comparison in map(Comparison.read, inputs.comparisons):
        for model, merits in grouped(comparison.merits, "model").items():
            yield f"{model}: {MRR}", pl.DataFrame(merits)
    for task, match in inputs.matches.items():
        for model, path in match.scores.items():
            reciprocal_ranks = pl.DataFrame(Outcome.read(path).predictions).select(
                image_id="group", value=MRR
            )
            yield f"{model}: {MRR} in {task}", reciprocal_ranks.drop_nulls()
    for task, probe in inputs.probes.items():
        duplicates = _near_duplicates(probe.labelled, inputs.corpus)
        for model, path in probe.scores.items():
            rows = pl.DataFrame(Scores.read(path).predictions).join(duplicates, on="image_id")
            is_right = pl.col("label") == pl.col("predicted")
            yield f"{model}: top1 in {task}", rows.select(image_id="twin", value=is_right)


def _near_duplicates(labelled: Path, corpus: Path) -> pl.DataFrame:
    """Find the labelled pictures that are also in the corpus, under whatever name."""
    labelled_prints, corpus_prints = read_fingerprints(labelled), read_fingerprints(corpus)
    rows = first_matches(as_matrix(labelled_prints), as_matrix(corpus_prints))
    duplicates = corpus_prints["image_id"].take(rows[rows >= 0])
    return pl.DataFrame(
        {"image_id": labelled_prints["image_id"].filter(rows >= 0), "twin": duplicates}
    )
