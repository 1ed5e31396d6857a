"""The report's section on an adapted model and its base."""

from itertools import groupby
from operator import itemgetter
from typing import Any

from cutline.adapt.comparison import ABSTAINING, FIRST, MAP, MRR, Comparison

METRICS = {
    FIRST: "A caption's own picture comes first",
    "image_recall@10": "A caption's own picture is in the top 10",
    MRR: "Captions: mean reciprocal rank (MRR)",
    MAP: "Phrases: mean average precision (mAP)",
}
_ABSTAINING = dict(
    zip(
        (*ABSTAINING["search"], *ABSTAINING["classify"]),
        (
            "search finds something for a phrase from the captions",
            "search finds nothing for a thing that they never name",
            "classify names a class, if one is from the picture's caption",
            "classify says none of these, if none is",
        ),
        strict=True,
    )
)
_OUTCOMES = {
    "won": "Where it gained most",
    "lost": "Where it lost most",
    "level": "Some queries",
}


def comparison_section(comparison: Comparison) -> dict[str, Any]:
    """Build the template's values for one comparison: its tables and its example queries."""
    models = [comparison.model, comparison.baseline]

    def table(names: dict[str, str]) -> dict[str, list[Any]]:
        rows = {
            title: [
                *(comparison.result(model, metric) for model in models),
                comparison.gain(metric),
            ]
            for metric, title in names.items()
        }
        return {title: row for title, row in rows.items() if any(row)}

    queries: dict[str, list[Any]] = {title: [] for title in _OUTCOMES.values()}
    for (outcome, _, _), hits in groupby(comparison.hits, itemgetter("outcome", "kind", "number")):
        by_model = [list(model_hits) for _, model_hits in groupby(hits, itemgetter("model"))]
        queries[_OUTCOMES[outcome]].append(by_model[:1] if comparison.fallback_reason else by_model)
    return {
        "comparison": comparison,
        "retrieval": table(METRICS),
        "fractions": (MRR, MAP),  # which the field writes from 0 to 1, and not in percent
        "abstaining": table(_ABSTAINING),
        "queries": {title: examples for title, examples in queries.items() if examples},
    }
