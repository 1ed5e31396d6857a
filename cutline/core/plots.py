"""What the report's figures have in common."""

import io
import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cutline.core.results import Result

STYLE = {
    "text.parse_math": False,  # class names are text, dollar signs and all
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def panels(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """Make a figure of `count` axes, in at most `columns` columns. Sizes are inches per panel."""
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)  # four panels make a square, not three and one
    figure = Figure((columns * width, rows * height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()


def draw_curve(axes: Axes, xs: Sequence[float], points: Sequence[Result], label: str) -> None:
    """A line through the values, in a band for their intervals."""
    (line,) = axes.plot(xs, [point.value for point in points], "o-", label=label, ms=4)
    low, high = [point.low for point in points], [point.high for point in points]
    axes.fill_between(xs, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
