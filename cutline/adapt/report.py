"""The report's section on an adapted model and its base."""

from itertools import groupby
from operator import itemgetter
from typing import Any

from cutline.adapt.comparison import ABSTAINING, MAP, MRR, Comparison

METRICS = {
    MRR: "Captions: MRR",
    "image_recall@1": "Captions: own picture first",
    "image_recall@10": "Captions: own picture in the top 10",
    MAP: "Phrases: mAP",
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
        by_model = [list(own) for _, own in groupby(hits, itemgetter("model"))]
        queries[_OUTCOMES[outcome]].append(by_model[:1] if comparison.refusal else by_model)
    return {
        "comparison": comparison,
        "retrieval": table(METRICS),
        "abstaining": table(_ABSTAINING),
        "queries": {title: own for title, own in queries.items() if own},
    }
