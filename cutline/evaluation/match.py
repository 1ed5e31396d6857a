"""Evaluate a model without labels, by retrieval between held-out pictures and their captions."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from cutline.backbones.embedder import BackboneEmbedder
from cutline.core.parquet import Row
from cutline.corpus.recall import gallery_of
from cutline.corpus.shards import read_images
from cutline.encoders.embedder import Embedder
from cutline.encoders.embeddings import stream_vectors
from cutline.evaluation.jobs import MatchJob
from cutline.evaluation.retrieval import RECIPROCAL_RANK, write_retrieval_scores


def match(job: MatchJob, model: Embedder) -> None:
    """Score every caption against every picture of the gallery, and store the retrieval metrics."""
    settings = job.settings
    # The order of the ids could put all of one class or one day first.
    gallery, rows = gallery_of(job.captions, settings.score_on, settings.gallery)
    stored = {each.image_id: each for each in read_images(job.corpus, gallery)}
    scores = _texts(job, model, rows) @ model.files([stored[name].image for name in gallery]).T
    method = (
        f"Retrieval among {len(gallery):,} {settings.score_on} pictures and their {len(rows):,} "
        f"captions, which no model trained on. image_recall@k is how often a caption's picture "
        "is among the first k results, and text_recall@k is the same for a picture's captions. "
        f"{RECIPROCAL_RANK} (mean reciprocal rank) is the mean of one over the "
        "rank of a caption's picture, so first place counts fully and second place half. "
        "A tie counts as a miss."
    )
    write_retrieval_scores(job, scores, rows, gallery, method, with_mrr=True)


def _texts(job: MatchJob, model: Embedder, rows: Sequence[Row]) -> np.ndarray:
    """Embed the captions.

    A backbone reads them from the embedding stage, since they may be vectors that the user
    supplied.
    """
    if not job.embeddings:
        return model.texts([row["original"] or row["text"] for row in rows])
    assert isinstance(model, BackboneEmbedder) and model.folder.text_map
    texts = np.empty((len(rows), model.folder.text_map.width), np.float32)
    ids = pa.chunked_array([[row["id"] for row in rows]])
    for places, vectors in stream_vectors(job.embeddings, ids):
        texts[places] = vectors
    return model.centred(texts)
