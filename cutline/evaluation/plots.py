"""The figures of a probe, each as the bytes of a PNG."""

import math
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cutline.core.parquet import Row
from cutline.core.plots import draw_curve, panels, png
from cutline.core.results import Result

MAX_NAMED_CLASSES = 40
_MARKERS = "osD^"


def _short(name: str) -> str:
    return name if len(name) <= 22 else name[:21] + "…"


def accuracy_against_steps(
    curves: Mapping[str, Mapping[int, Result]], baselines: Mapping[str, float]
) -> bytes:
    """Plot each model's probe accuracy over pretraining, with the baselines as level lines."""
    figure, (axes,) = panels(1, 1, 8.5, 3.3)
    for model, curve in curves.items():
        draw_curve(axes, list(curve), list(curve.values()), model)
    for index, (model, value) in enumerate(baselines.items()):
        style = ("--", ":", "-.")[index % 3]
        axes.axhline(value, color="0.4", linestyle=style, linewidth=1, label=model)
    axes.set(xlabel="pretraining step", ylabel="top-1 accuracy", xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside right upper")
    return png(figure)


def confusion_shares(predictions: Sequence[Row], labels: Sequence[str]) -> np.ndarray:
    """Return the (K, K) confusion matrix, with each true class's row scaled to sum to 1."""
    number = {label: index for index, label in enumerate(labels)}
    counts = np.zeros((len(labels), len(labels)))
    for row in predictions:
        counts[number[row["label"]], number[row["predicted"]]] += 1
    return counts / counts.sum(1, keepdims=True).clip(1)


def confusion_matrices(
    predictions: Mapping[str, Sequence[Row]], classes: Mapping[str, str]
) -> bytes:
    figure, grid = panels(len(predictions), 3 if len(classes) <= 12 else 2, 4.2, 4.0)
    if len(classes) > 12:
        figure.set_size_inches(figure.get_size_inches() * 1.35)
    for axes, (model, rows) in zip(grid, predictions.items(), strict=True):
        shares = confusion_shares(rows, list(classes))
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set(title=model, xlabel="predicted", ylabel="true", xticks=[], yticks=[])
        if len(classes) <= MAX_NAMED_CLASSES:
            names = [_short(name) for name in classes.values()]
            axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
            axes.set_yticks(range(len(names)), names, fontsize=7)
            for y, x in np.argwhere(shares >= 0.095):
                colour = "white" if shares[y, x] > 0.55 else "0.15"
                text = f"{100 * shares[y, x]:.0f}"
                axes.text(x, y, text, ha="center", va="center", fontsize=6, color=colour)
    return png(figure)


def feature_maps(points: Mapping[str, Sequence[Row]], classes: Mapping[str, str]) -> bytes:
    """Plot each model's UMAP points, coloured by class."""
    figure, grid = panels(len(points), 3, 3.4, 3.1)
    palette = matplotlib.colormaps["tab10"]
    looks = {
        label: (palette(index % 10), _MARKERS[index // 10 % len(_MARKERS)])
        for index, label in enumerate(classes)
    }
    for axes, (model, rows) in zip(grid, points.items(), strict=True):
        places: dict[str, list[tuple[float, float]]] = {}
        for row in rows:
            places.setdefault(row["label"], []).append((row["x"], row["y"]))
        for label, xy in places.items():
            colour, marker = looks[label]
            x, y = np.transpose(xy)
            axes.scatter(x, y, s=9, color=colour, marker=marker, linewidths=0)
        axes.set(title=model, xticks=[], yticks=[])
        axes.set_aspect("equal", "datalim")
        axes.spines[:].set(visible=True, color="0.85")
    if len(classes) <= MAX_NAMED_CLASSES:
        handles = [Line2D([], [], color=c, marker=m, ms=5, linestyle="") for c, m in looks.values()]
        names = [_short(name) for name in classes.values()]
        columns = 1 if len(grid) > 3 and len(names) <= 25 else math.ceil(len(names) / 12)
        figure.legend(handles, names, loc="outside right upper", fontsize=8, ncols=columns)
    return png(figure)
