"""Zero-shot retrieval by UNITER's matching score (Ma et al., section IV.C.2)."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import hypergeom

from cutline.artifacts.corpus import in_splits, read_captions
from cutline.artifacts.outcomes import Outcome, as_table
from cutline.artifacts.parquet import Row
from cutline.artifacts.results import Result
from cutline.config.vl_jobs import RetrieveJob
from cutline.errors import CutlineError
from cutline.evaluation.vl.running import Running
from cutline.evaluation.vl.summary import results_of
from cutline.models.vl.folder import VlFolder
from cutline.models.vl.uniter import UniterPretraining
from cutline.training.session import State
from cutline.training.vl.feeder import Example, Feeder
from cutline.training.vl.pictures import Pictures

log = logging.getLogger(__name__)

DEPTHS = (1, 5, 10)


def retrieve(job: RetrieveJob, state: State) -> None:
    settings = job.settings
    captions = in_splits(read_captions(Path(job.data.captions)), [settings.score_on])
    gallery = sorted(captions["image_id"].unique().to_pylist())[: settings.gallery]
    if len(gallery) < 2:
        raise CutlineError(f"{settings.corpus} has under two pictures in {settings.score_on}")
    rows = (
        captions.filter(pc.is_in(captions["image_id"], pa.array(gallery))).sort_by("id").to_pylist()
    )
    running = Running(VlFolder.read(Path(job.model)))
    log.info("scoring %d captions against %d pictures", len(rows), len(gallery))
    with state.scratch() as scratch:
        pictures = Pictures(job.data, gallery, scratch)
        pictures.require_shape(running.folder.net)
        feeder = running.feeder(pictures)
        scores = score_pairs(running, feeder, [row["text"] for row in rows], gallery)
    own = np.array([row["image_id"] for row in rows])[:, None] == np.array(gallery)
    predictions = as_table(_predictions(scores, own, rows, gallery))
    results = [*results_of([predictions], job.model_name, job.task_name), *_chance(own, job)]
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


def ranks(scores: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """For each row, how many wrong columns score at least as high as its best right one."""
    best = np.where(is_right, scores, -np.inf).max(1, keepdims=True)
    return (~is_right & ~(scores < best)).sum(1)


def _predictions(
    scores: np.ndarray, own: np.ndarray, captions: Sequence[Row], gallery: Sequence[str]
) -> list[Row]:
    """A row for each caption as a query, and then for each picture. The picture found is last."""
    rows: list[Row] = []
    for caption, rank, top in zip(captions, ranks(scores, own), scores.argmax(1), strict=True):
        truth, found = caption["image_id"], gallery[top]
        hits = {f"image_recall@{k}": float(rank < k) for k in DEPTHS}
        about = {"id": caption["id"], "group": truth, "image_ids": [truth, found]}
        rows.append(about | {"text": caption["text"], "truth": truth, "predicted": found} | hits)
    for name, rank, top, first in zip(
        gallery, ranks(scores.T, own.T), scores.argmax(0), own.argmax(0), strict=True
    ):
        hits = {f"text_recall@{k}": float(rank < k) for k in DEPTHS}
        about = {"id": name, "group": name, "image_ids": [name, captions[top]["image_id"]]}
        texts = {"text": "", "truth": captions[first]["text"], "predicted": captions[top]["text"]}
        rows.append(about | texts | hits)
    return rows


def _chance(own: np.ndarray, job: RetrieveJob) -> list[Result]:
    results = []
    for name, right in (("image", own), ("text", own.T)):
        queries, candidates = right.shape
        for k in DEPTHS:
            value = float(hypergeom.sf(0, candidates, right.sum(1), min(k, candidates)).mean())
            metric = f"{name}_recall@{k}"
            results.append(Result("chance", job.task_name, metric, value, value, value, queries))
    return results
