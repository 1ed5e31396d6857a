"""Judge a model with no labels: by retrieval between held-out pictures and their captions."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from cutline.backbones.embedder import BackboneEmbedder
from cutline.core.outcomes import Outcome, as_table
from cutline.core.parquet import Row
from cutline.core.summaries import results_of
from cutline.corpus.recall import at_chance, gallery_of, ranks, recall_rows
from cutline.corpus.shards import read_images
from cutline.encoders.embedder import Embedder
from cutline.encoders.embeddings import stream_vectors
from cutline.evaluation.stages import Match

RECIPROCAL_RANK = "image_mrr"


def match(stage: Match, model: Embedder) -> None:
    settings = stage.settings
    # The order of the ids could put all of one class or one day first.
    gallery, rows = gallery_of(stage.captions, settings.score_on, settings.gallery)
    stored = {each.image_id: each for each in read_images(stage.corpus, gallery)}
    scores = _texts(stage, model, rows) @ model.files([stored[name].image for name in gallery]).T
    own = np.array([row["image_id"] for row in rows])[:, None] == np.array(gallery)
    found = recall_rows(scores, own, rows, gallery)
    for row, rank in zip(found, ranks(scores, own), strict=False):
        row[RECIPROCAL_RANK] = 1 / (1 + rank)
    predictions = as_table(found)
    results = [*results_of([predictions], stage.model_name, stage.task_name)]
    method = (
        f"Retrieval among {len(gallery):,} {settings.score_on} pictures and their {len(rows):,} "
        f"captions, which no model trained on. {RECIPROCAL_RANK} is the mean of one over the "
        "rank of a caption's own picture. A tie is a miss."
    )
    with Outcome(predictions, results + at_chance(own, stage.task_name), method).write(stage.out):
        pass


def _texts(stage: Match, model: Embedder, rows: Sequence[Row]) -> np.ndarray:
    """A backbone's come from the stage that embeds captions, as they may be the user's own."""
    if not stage.embeddings:
        return model.texts([row["original"] or row["text"] for row in rows])
    assert isinstance(model, BackboneEmbedder) and model.folder.text_map
    texts = np.empty((len(rows), model.folder.text_map.width), np.float32)
    ids = pa.chunked_array([[row["id"] for row in rows]])
    for places, vectors in stream_vectors(stage.embeddings, ids):
        texts[places] = vectors
    return model.centred(texts)
