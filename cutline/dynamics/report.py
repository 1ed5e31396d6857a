"""The report's section on dynamic contexts: what W learned, and what DCS finds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from cutline.core.folders import read_manifest
from cutline.core.parquet import Row, grouped, read_table
from cutline.core.plots import draw_curve, panels, png
from cutline.core.results import Result, read_results
from cutline.corpus import caption_pairs
from cutline.corpus.caption_pairs import NEIGHBOURS, OVERLAP
from cutline.dynamics import metric as metrics


def metric_section(name: str, path: Path) -> dict[str, Any]:
    """Collect a learned metric's scores and plots for the template."""
    results: dict[str, dict[str, Result]] = {}
    for result in read_results(path):
        results.setdefault(result.model, {})[result.metric] = result
    learned, baseline = results.values()
    figure, (left, right) = panels(2, 2, 4.6, 3.0)
    _densities(left, read_table(path / "densities.parquet", metrics.DENSITIES).to_pylist())
    _recall_by_share(right, learned, baseline)
    facts = read_manifest(path, metrics.KIND)
    return facts | {
        "name": name,
        "metric": metrics.Metric.read(path),
        "results": results,
        "learned": learned,
        "plot": png(figure),
    }


def pairs_section(name: str, path: Path, neighbours: Path | None) -> dict[str, Any]:
    """Collect the statistics and examples of a set of mined pairs for the template."""
    section: dict[str, Any] = read_manifest(path, caption_pairs.KIND) | {
        "name": name,
        "plot": None,
        "queries": [],
    }
    if neighbours:
        overlap = OVERLAP.read(neighbours / OVERLAP.kind)
        shown = grouped(NEIGHBOURS.read(neighbours / NEIGHBOURS.kind), "query")
        section |= {
            "same_top": next(row for row in overlap if row["k"] == row["common"] == 1),
            "plot": _overlap(overlap),
            "queries": [grouped(rows, "metric") for rows in shown.values()],
        }
    return section


def _densities(axes: Axes, rows: Sequence[Row]) -> None:
    labels = {"delta": "‖now Wᵀ‖ / f(before, now)", "delta_t": "‖now W‖ / f(now, after)"}
    for term, bins in grouped(rows, "term").items():
        edges = [bins[0]["low"], *(row["high"] for row in bins)]
        axes.stairs([row["density"] for row in bins], edges, label=labels[term])
    axes.set(title="The ratios behind δ and δ_T", xlabel="ratio", ylabel="density")
    axes.legend()


def _recall_by_share(
    axes: Axes, learned: Mapping[str, Result], baseline: Mapping[str, Result]
) -> None:
    for name in ("recall@10", "recall@1"):
        curve = {
            float(m.partition("=")[2]): r for m, r in learned.items() if m.startswith(f"{name}/")
        }
        shares, points = zip(
            *{0.0: baseline[name], **curve, 1.0: learned[name]}.items(), strict=True
        )
        draw_curve(axes, shares, points, name)
    axes.set(title="Recall against training data", xlabel="share of the sequences (0 is W = I)")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend()


def _overlap(rows: Sequence[Row]) -> bytes:
    figure, (axes,) = panels(1, 1, 7.0, 3.0)
    depth = max(row["k"] for row in rows)
    heights, colours = np.zeros(depth + 1), matplotlib.colormaps["viridis"].resampled(depth)
    for common, cells in grouped(rows, "common").items():
        if common:
            ks, shares = [cell["k"] for cell in cells], [cell["share"] for cell in cells]
            axes.bar(ks, shares, bottom=heights[ks], color=colours(common - 1), label=str(common))
            heights[ks] += shares
    for k in range(1, depth + 1):
        axes.annotate(f"{100 * heights[k]:.0f}", (k, heights[k]), ha="center", va="bottom")
    axes.set(xlabel="k", ylabel="share of queries", xticks=range(1, depth + 1), ylim=(0, 1.08))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(title="in common", loc="center left", bbox_to_anchor=(1, 0.5))
    return png(figure)
