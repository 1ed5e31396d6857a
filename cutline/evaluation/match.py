"""Judge a model with no labels: by retrieval between held-out pictures and their captions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from cutline.artifacts.embeddings import stream_vectors
from cutline.artifacts.images import StoredImage, read_images
from cutline.artifacts.outcomes import Outcome, as_table
from cutline.artifacts.parquet import Row
from cutline.config.jobs import MatchJob
from cutline.evaluation.recall import at_chance, gallery_of, ranks, recall_rows
from cutline.evaluation.scorer import Scorer
from cutline.evaluation.vl.summary import results_of
from cutline.images.augment import center_crop
from cutline.images.decode import decode
from cutline.models.folder import ModelFolder
from cutline.training.encoding import encode_all

RECIPROCAL_RANK = "image_mrr"


def match(job: MatchJob) -> None:
    settings = job.settings
    # The order of the ids could put all of one class or one day first.
    gallery, rows = gallery_of(Path(job.captions), settings.score_on, settings.gallery, drawn=True)
    stored = {each.image_id: each for each in read_images(Path(job.corpus), gallery)}
    pictures = [stored[name] for name in gallery]
    if job.reference:
        scorer = Scorer(job.reference.model)
        texts = scorer.texts([row["original"] or row["text"] for row in rows])
        scores = texts @ scorer.pictures([each.image for each in pictures]).T
    else:
        scores = _own_scores(job, rows, pictures)
    own = np.array([row["image_id"] for row in rows])[:, None] == np.array(gallery)
    found = recall_rows(scores, own, rows, gallery)
    for row, rank in zip(found, ranks(scores, own), strict=False):
        row[RECIPROCAL_RANK] = 1 / (1 + rank)
    predictions = as_table(found)
    results = [*results_of([predictions], job.model_name, job.task_name)]
    method = (
        f"Retrieval among {len(gallery):,} {settings.score_on} pictures and their {len(rows):,} "
        f"captions, which no model trained on. {RECIPROCAL_RANK} is the mean of one over the "
        "rank of a caption's own picture. A tie is a miss."
    )
    with Outcome(predictions, results + at_chance(own, job.task_name), method).write(Path(job.out)):
        pass


def _own_scores(job: MatchJob, rows: Sequence[Row], pictures: Sequence[StoredImage]) -> np.ndarray:
    assert job.model and job.embeddings
    model = ModelFolder.read(Path(job.model))
    encoder = model.load_encoder()
    assert encoder.text_map
    texts = np.empty((len(rows), encoder.text_map.spec.width), np.float32)
    ids = pa.chunked_array([[row["id"] for row in rows]])
    for places, vectors in stream_vectors(Path(job.embeddings), ids):
        texts[places] = vectors
    centred = encoder.text_map.texts(torch.from_numpy(texts)).numpy()

    def view(stored: StoredImage) -> np.ndarray:
        return center_crop(decode(stored.image), model.backbone.image_size)

    found = [each["embedding"] for _, each in encode_all(encoder, pictures, view, len(pictures))]
    return np.asarray(centred @ np.concatenate(found).T)
