"""The figures of vision-language pretraining."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from matplotlib.ticker import MaxNLocator

from cutline.core.outcomes import values_of
from cutline.core.plots import panels, png

History = Mapping[str, Mapping[int, float]]
_SMOOTHED_OVER = 5  # points


def task_losses(histories: Mapping[str, History]) -> bytes:
    """Plot one panel per task and one colour per model, with dots for validation."""
    names = (name.partition("/") for history in histories.values() for name in history)
    tasks = list(dict.fromkeys(task for split, _, task in names if split == "train"))
    tasks.remove("loss")  # a sum over whichever tasks were drawn
    figure, grid = panels(len(tasks), 4, 2.7, 2.4)
    lines = {}
    for axes, task in zip(grid, tasks, strict=True):
        for number, (model, history) in enumerate(histories.items()):
            colour = f"C{number % 10}"
            if curve := history.get(f"train/{task}"):
                runs = np.array_split(np.array([*curve.items()]), -(-len(curve) // _SMOOTHED_OVER))
                steps, losses = np.transpose([run.mean(0) for run in runs])
                (lines[model],) = axes.plot(steps, losses, color=colour, linewidth=1.2)
            if curve := history.get(f"val/{task}"):
                axes.plot(list(curve), list(curve.values()), "o", color=colour, ms=3.5)
        axes.set(title=task, xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=4)
    return png(figure)


def cosine_shares(predictions: Mapping[str, pa.Table]) -> bytes:
    """Plot the distribution of cosines (Ma et al., Fig. 7), with random pairs added."""
    figure, grid = panels(len(predictions), 3, 3.8, 2.9)
    for axes, (model, table) in zip(grid, predictions.items(), strict=True):
        for pairs, colour in (("paired", "C0"), ("random", "0.45")):
            for suffix, split, style in (("/train", "train", "--"), ("", "validation", "-")):
                values = values_of(table, f"{pairs}_cosine{suffix}")[0]
                axes.ecdf(values, label=f"{pairs}, {split}", color=colour, linestyle=style)
        axes.set(title=model, xlabel="cosine", ylabel="share at or below")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right upper")
    return png(figure)
