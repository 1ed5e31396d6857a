"""Zero-shot retrieval by UNITER's matching score (Ma et al., section IV.C.2)."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cutline.artifacts.outcomes import Outcome, as_table
from cutline.config.vl_jobs import RetrieveJob
from cutline.evaluation.recall import at_chance, gallery_of, recall_rows
from cutline.evaluation.vl.running import Running
from cutline.evaluation.vl.summary import results_of
from cutline.models.vl.folder import VlFolder
from cutline.models.vl.uniter import UniterPretraining
from cutline.training.session import State
from cutline.training.vl.feeder import Example, Feeder
from cutline.training.vl.pictures import Pictures

log = logging.getLogger(__name__)


def retrieve(job: RetrieveJob, state: State) -> None:
    settings = job.settings
    gallery, rows = gallery_of(Path(job.data.captions), settings.score_on, settings.gallery)
    running = Running(VlFolder.read(Path(job.model)))
    log.info("scoring %d captions against %d pictures", len(rows), len(gallery))
    with state.scratch() as scratch:
        pictures = Pictures(job.data, gallery, scratch)
        pictures.require_shape(running.folder.net)
        feeder = running.feeder(pictures)
        scores = score_pairs(running, feeder, [row["text"] for row in rows], gallery)
    own = np.array([row["image_id"] for row in rows])[:, None] == np.array(gallery)
    predictions = as_table(recall_rows(scores, own, rows, gallery))
    results = [
        *results_of([predictions], job.model_name, job.task_name),
        *at_chance(own, job.task_name),
    ]
    method = (
        f"Zero-shot retrieval by the matching score, among the first {len(gallery):,} "
        f"{settings.score_on} pictures of {settings.corpus} and their {len(rows):,} captions. "
        "A tie is a miss."
    )
    with Outcome(predictions, results, method).write(Path(job.out)):
        pass


def score_pairs(
    running: Running, feeder: Feeder, texts: Sequence[str], gallery: Sequence[str]
) -> np.ndarray:
    """(C, G): every caption with every picture."""
    model = running.folder.load_pretrained().to(running.device)
    assert isinstance(model, UniterPretraining)
    captions = [feeder.batch([Example.of(text)]) for text in texts]
    columns = []
    for ids in running.pieces(gallery):
        pictures = running.on_device(feeder.batch([Example.of("", name) for name in ids]))
        batches = (pictures | {k: t.expand(len(ids), -1) for k, t in c.items()} for c in captions)
        columns.append(np.stack([running(model.match_score, batch) for batch in batches]))
    return np.concatenate(columns, 1)
