"""Recall of pictures by captions and of captions by pictures, from a matrix of scores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import hypergeom

from cutline.core.errors import CutlineError
from cutline.core.parquet import Row
from cutline.core.results import Result
from cutline.corpus.artifact import in_splits, read_captions

DEPTHS = (1, 5, 10)


def gallery_of(folder: Path, split: str, most: int | None) -> tuple[list[str], list[Row]]:
    """Pictures drawn at random, since neighbouring ids are often alike, and their captions."""
    captions = in_splits(read_captions(folder), [split])
    ids = sorted(captions["image_id"].unique().to_pylist())
    if len(ids) < 2:
        raise CutlineError(f"{folder.name} has under two pictures in {split}; raise {split}_share")
    order = np.random.default_rng(0).permutation(len(ids))
    gallery = [ids[place] for place in sorted(order[:most])]
    own = captions.filter(pc.is_in(captions["image_id"], pa.array(gallery)))
    return gallery, own.sort_by("id").to_pylist()


def ranks(scores: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """For each row, how many wrong columns score at least as high as its best right one."""
    best = np.where(is_right, scores, -np.inf).max(1, keepdims=True)
    return (~is_right & ~(scores < best)).sum(1)


def recall_rows(
    scores: np.ndarray, own: np.ndarray, captions: Sequence[Row], gallery: Sequence[str]
) -> list[dict[str, Any]]:
    """A row for each caption as a query, and then for each picture. The picture found is last."""
    rows: list[dict[str, Any]] = []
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


def at_chance(own: np.ndarray, task: str) -> list[Result]:
    results = []
    for name, right in (("image", own), ("text", own.T)):
        queries, candidates = right.shape
        for k in DEPTHS:
            value = float(hypergeom.sf(0, candidates, right.sum(1), min(k, candidates)).mean())
            metric = f"{name}_recall@{k}"
            results.append(Result("chance", task, metric, value, value, value, queries))
    return results
