"""Turn a matrix of caption-picture scores into the stored outcome of a retrieval task."""

from collections.abc import Sequence

import numpy as np

from cutline.core.outcomes import Outcome, as_table
from cutline.core.parquet import Row
from cutline.core.summaries import results_of
from cutline.corpus.recall import at_chance, ranks, recall_rows
from cutline.evaluation.jobs import ScoringJob

RECIPROCAL_RANK = "image_mrr"


def write_retrieval_scores(
    job: ScoringJob,
    scores: np.ndarray,
    captions: Sequence[Row],
    gallery: Sequence[str],
    method: str,
    *,
    with_mrr: bool = False,
) -> None:
    """Write the recall in both directions, beside what random ranking would score.

    Args:
        scores: (C, G) the score of each caption with each picture of the gallery.
        gallery: The ids of the pictures.
        method: How the scores were made, in words for the report.
        with_mrr: Also store the reciprocal rank of each caption's picture.
    """
    is_relevant = np.array([row["image_id"] for row in captions])[:, None] == np.array(gallery)
    query_rows = recall_rows(scores, is_relevant, captions, gallery)
    if with_mrr:  # the captions' rows come first
        for row, rank in zip(query_rows, ranks(scores, is_relevant), strict=False):
            row[RECIPROCAL_RANK] = 1 / (1 + rank)
    predictions = as_table(query_rows)
    results = [
        *results_of([predictions], job.model_name, job.task_name),
        *at_chance(is_relevant, job.task_name),
    ]
    with Outcome(predictions, results, method).write(job.out):
        pass
