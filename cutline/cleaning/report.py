"""The report's account of what cleaning, the leak check and the filter have done."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cutline.cleaning import cleaned_artifact, pair_scores
from cutline.core.folders import read_manifest
from cutline.core.parquet import read_table
from cutline.corpus.artifact import read_captions, read_rejects
from cutline.corpus.report import REJECTS_SHOWN

REPLACEMENTS_SHOWN = 8  # of each kind
CAPTIONS_SHOWN = 8


def leak_summary(name: str, path: Path) -> dict[str, Any]:
    counts = read_manifest(path, "training captions")["left_out"]
    return {
        "name": name,
        "counts": counts,
        "examples": read_rejects(path)[:REJECTS_SHOWN].to_pylist(),
    }


def cleaning_summary(name: str, path: Path) -> dict[str, Any]:
    """Summarise one corpus's cleaning for the report.

    The examples are drawn at random, preferring captions in which a word was replaced.
    """
    replacements = pl.DataFrame(
        read_table(path / "replacements.parquet", cleaned_artifact.REPLACEMENTS)
    )
    kinds = {kind: rows for (kind,), rows in replacements.group_by("kind", maintain_order=True)}
    captions = read_captions(path)
    drawn = captions.take(np.random.default_rng(0).permutation(len(captions))[:200]).to_pylist()
    drawn.sort(
        key=lambda row: set(row["text"].split()) <= set(re.findall(r"\w+", row["original"].lower()))
    )
    return read_manifest(path, cleaned_artifact.KIND) | {
        "name": name,
        "totals": {kind: rows["count"].sum() for kind, rows in kinds.items()},
        "commonest": {kind: rows[:REPLACEMENTS_SHOWN].to_dicts() for kind, rows in kinds.items()},
        "examples": drawn[:CAPTIONS_SHOWN],
    }


def filter_summary(name: str, path: Path) -> dict[str, object]:
    worst = read_table(path / pair_scores.WORST_FILE, pair_scores.WORST).to_pylist()
    return read_manifest(path, pair_scores.FILTERED) | {"name": name, "worst": worst}
