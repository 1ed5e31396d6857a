"""Read the stored results, and spell figures and tables in Markdown."""

from functools import cache
from pathlib import Path

import pyarrow.parquet as pq

from cutline.core.results import RESULTS, Result

FOLDER = Path(__file__).parents[1] / "results"


@cache
def results_in(run: str) -> dict[tuple[str, str, str], Result]:
    """Return the results of a run or a benchmark, by task, model and metric."""
    rows = pq.read_table(FOLDER / run / "results.parquet", columns=RESULTS.names).to_pylist()
    return {(row["task"], row["model"], row["metric"]): Result(**row) for row in rows}


def value(run: str, task: str, model: str, metric: str) -> float:
    return results_in(run)[task, model, metric].value


def score(result: Result) -> str:
    return f"{result.value:.3f} ({result.low:.3f} to {result.high:.3f})"


def gain(result: Result) -> str:
    numbers = (round(each, 3) + 0.0 for each in (result.value, result.low, result.high))
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(*numbers)


def counted(*shares: Result) -> str:
    """Spell one share, or the sum of several, as in "14 of 19"."""
    hits = sum(round(each.value * each.n) for each in shares)
    return f"{hits:,} of {sum(each.n for each in shares):,}"


def rounded(number: float) -> str:
    """Spell a measurement with two significant figures, or as a whole number from 10 up."""
    return f"{number:,.0f}" if number >= 9.95 else f"{number:#.2g}"


def duration(seconds: float) -> str:
    for length, unit in ((3600, "hours"), (60, "minutes")):
        if seconds >= 10 * length:
            return f"{rounded(seconds / length)} {unit}"
    return f"{rounded(seconds)} s"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
