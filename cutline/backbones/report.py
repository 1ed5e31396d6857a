"""The report's section on backbones: how each was made, its losses, and its captions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.ticker import MaxNLocator

from cutline.backbones.example_captions import EXAMPLES
from cutline.core.folders import read_manifest
from cutline.core.history import read_history
from cutline.core.parquet import Row, grouped
from cutline.core.plots import panels, png


def backbones_section(models: Mapping[str, Path], examples: Path | None) -> dict[str, Any]:
    """Collect what the template shows: summaries, loss curves and example captions."""
    trained = {name: history for name, path in models.items() if (history := read_history(path))}
    return {
        "models": {name: read_manifest(path, "model")["summary"] for name, path in models.items()},
        "losses": _loss_curves(trained) if trained else None,
        "examples": _example_tables(EXAMPLES.read(examples)) if examples else [],
    }


def _example_tables(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Group the rows by data set and then by picture, leaving one row per model."""
    return [
        {"section": section, "name": name, "pictures": list(grouped(set_rows, "image_id").values())}
        for (section, name), set_rows in grouped(rows, "section", "name").items()
    ]


def _loss_curves(histories: Mapping[str, Mapping[str, Mapping[int, float]]]) -> bytes:
    """Plot one panel per model, since objectives and vocabularies change the loss's scale."""
    figure, grid = panels(len(histories), 4, 2.9, 2.5)
    for axes, (model, history) in zip(grid, histories.items(), strict=True):
        for name, label, style in (("train/loss", "train", "-"), ("val/loss", "validation", ".-")):
            if curve := history.get(name):
                axes.plot(list(curve), list(curve.values()), style, label=label, linewidth=1.2)
        axes.set(title=model, xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    grid[0].set_ylabel("loss")
    grid[0].legend()
    return png(figure)
