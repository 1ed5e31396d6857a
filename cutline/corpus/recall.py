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
    """Sample a gallery of pictures from a split, and return their ids and captions.

    The sample is random, because neighbouring ids are often alike.
    """
    captions = in_splits(read_captions(folder), [split])
    ids = sorted(captions["image_id"].unique().to_pylist())
    if len(ids) < 2:
        raise CutlineError(
            f"{folder.name} has fewer than two pictures in {split}; raise {split}_share"
        )
    order = np.random.default_rng(0).permutation(len(ids))
    gallery = [ids[place] for place in sorted(order[:most])]
    gallery_captions = captions.filter(pc.is_in(captions["image_id"], pa.array(gallery)))
    return gallery, gallery_captions.sort_by("id").to_pylist()


def ranks(scores: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """Count, for each row, the wrong columns that score at least as high as its best right one."""
    best = np.where(is_right, scores, -np.inf).max(1, keepdims=True)
    return (~is_right & ~(scores < best)).sum(1)


def recall_rows(
    scores: np.ndarray, is_match: np.ndarray, captions: Sequence[Row], gallery: Sequence[str]
) -> list[dict[str, Any]]:
    """Return a row of recall@k hits for each caption as a query, and then for each picture.

    `is_match` is (captions, pictures). The retrieved picture is the last of a row's `image_ids`.
    """
    rows: list[dict[str, Any]] = []
    for caption, rank, top in zip(captions, ranks(scores, is_match), scores.argmax(1), strict=True):
        truth, predicted = caption["image_id"], gallery[top]
        hits = {f"image_recall@{k}": float(rank < k) for k in DEPTHS}
        about = {"id": caption["id"], "group": truth, "image_ids": [truth, predicted]}
        rows.append(
            about | {"text": caption["text"], "truth": truth, "predicted": predicted} | hits
        )
    for name, rank, top, first in zip(
        gallery, ranks(scores.T, is_match.T), scores.argmax(0), is_match.argmax(0), strict=True
    ):
        hits = {f"text_recall@{k}": float(rank < k) for k in DEPTHS}
        about = {"id": name, "group": name, "image_ids": [name, captions[top]["image_id"]]}
        texts = {"text": "", "truth": captions[first]["text"], "predicted": captions[top]["text"]}
        rows.append(about | texts | hits)
    return rows


def at_chance(is_match: np.ndarray, task: str) -> list[Result]:
    """Return the expected recall@k of a random ranking, in both directions."""
    results = []
    for name, right in (("image", is_match), ("text", is_match.T)):
        queries, candidates = right.shape
        for k in DEPTHS:
            value = float(hypergeom.sf(0, candidates, right.sum(1), min(k, candidates)).mean())
            metric = f"{name}_recall@{k}"
            results.append(Result("chance", task, metric, value, value, value, queries))
    return results
