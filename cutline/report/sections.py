"""Artifacts, arranged as the page shows them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cutline.artifacts import cleaned
from cutline.artifacts.corpus import LabelledSet, read_captions, read_rejects
from cutline.artifacts.folder import read_manifest
from cutline.artifacts.parquet import Row, read_table
from cutline.artifacts.results import Result, Scores
from cutline.report import plots

REJECTS_SHOWN = 3  # for each reason
REPLACEMENTS_SHOWN = 8  # of each kind
CAPTIONS_SHOWN = 8
MAX_DRAWN_CLASSES = 200


@dataclass(frozen=True)
class TaskSection:
    name: str
    method: str
    classes: Mapping[str, str]
    results: dict[str, dict[str, Result]]  # by model, then by metric
    metrics: list[str]  # the headline ones
    majority: float  # the accuracy of always naming the commonest scored class
    against_steps: bytes | None
    confusion: bytes | None
    feature_maps: bytes | None


def grouped(rows: Iterable[Row], *keys: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        key = tuple(row[key] for key in keys) if len(keys) > 1 else row[keys[0]]
        groups.setdefault(key, []).append(row)
    return groups


def task_section(
    name: str,
    labelled: LabelledSet,
    scores: Mapping[str, Scores],
    baselines: Sequence[str],
    points: Sequence[Row],
) -> TaskSection:
    results = {model: {r.metric: r for r in each.results} for model, each in scores.items()}
    curves = {
        model: {int(m[5:]): r for m, r in by_metric.items() if m.startswith("top1@")}
        for model, by_metric in results.items()
    }
    curves = {model: curve for model, curve in curves.items() if curve}
    levels = {model: results[model]["top1"].value for model in baselines if model in results}
    first = next(iter(scores.values()))
    truth = Counter(row["label"] for row in first.predictions)
    predictions = {model: each.predictions for model, each in scores.items()}
    maps = {model: rows for model, rows in grouped(points, "model").items() if model in scores}
    drawable = len(labelled.classes) <= MAX_DRAWN_CLASSES
    return TaskSection(
        name=name,
        method=first.method,
        classes=labelled.classes,
        results=results,
        metrics=list(
            {r.metric: 0 for own in scores.values() for r in own.results if r.is_headline}
        ),
        majority=max(truth.values()) / truth.total(),
        against_steps=plots.accuracy_against_steps(curves, levels) if curves else None,
        confusion=plots.confusion_matrices(predictions, labelled.classes) if drawable else None,
        feature_maps=plots.feature_maps(maps, labelled.classes) if maps else None,
    )


def example_tables(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """For each data set, its pictures, each with one row a model."""
    return [
        {"section": section, "name": name, "pictures": list(grouped(own, "image_id").values())}
        for (section, name), own in grouped(rows, "section", "name").items()
    ]


def data_summary(name: str, kind: str, path: Path) -> dict[str, Any]:
    facts = read_manifest(path, "corpus" if kind == "site" else kind)
    rejects = read_rejects(path)
    dropped = [
        {
            "reason": reason,
            "count": count,
            "fault": group == "rejected",
            "examples": rejects.filter(pc.field("reason") == reason)[:REJECTS_SHOWN].to_pylist(),
        }
        for group in ("rejected", "left_out")
        for reason, count in facts[group].items()
    ]
    return facts | {"name": name, "kind": kind, "dropped": dropped}


def leak_summary(name: str, path: Path) -> dict[str, Any]:
    counts = read_manifest(path, "training captions")["left_out"]
    return {
        "name": name,
        "counts": counts,
        "examples": read_rejects(path)[:REJECTS_SHOWN].to_pylist(),
    }


def cleaning_summary(name: str, path: Path) -> dict[str, Any]:
    """Its examples are drawn at random, with those first in which a word was replaced."""
    replacements = read_table(path / "replacements.parquet", cleaned.REPLACEMENTS)
    kinds = (
        replacements.group_by("kind", use_threads=False).aggregate([("count", "sum")]).to_pylist()
    )
    commonest = {
        row["kind"]: replacements.filter(pc.field("kind") == row["kind"])[
            :REPLACEMENTS_SHOWN
        ].to_pylist()
        for row in kinds
    }
    captions = read_captions(path)
    drawn = captions.take(np.random.default_rng(0).permutation(len(captions))[:200]).to_pylist()
    drawn.sort(
        key=lambda row: set(row["text"].split()) <= set(re.findall(r"\w+", row["original"].lower()))
    )
    return read_manifest(path, cleaned.KIND) | {
        "name": name,
        "totals": {row["kind"]: row["count_sum"] for row in kinds},
        "commonest": commonest,
        "examples": drawn[:CAPTIONS_SHOWN],
    }
