"""An adapted model beside its base: the stored results, and what they say in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from cutline.core.folders import read_manifest, write_artifact
from cutline.core.parquet import Row, read_table, schema, write_rows
from cutline.core.results import Result, read_results, write_headlines, write_results
from cutline.core.summaries import AGAINST

KIND = "comparison"
MRR, MAP = "image_mrr", "phrase_map"
ABSTAINING = {
    "search": ("search/answers", "search/finds_nothing"),
    "classify": ("classify/answers", "classify/says_none"),
}
HITS = schema(
    kind=pa.string(),  # caption or phrase
    outcome=pa.string(),  # won, lost or level
    number=pa.int32(),
    query=pa.string(),
    model=pa.string(),
    merit=pa.float64(),  # the query's average precision
    image_id=pa.string(),
    right=pa.bool_(),
    image=pa.binary(),
)
MERITS = schema(model=pa.string(), image_id=pa.string(), value=pa.float64())  # 1 / rank, by caption
_FACTS = ("model", "baseline", "base", "refusal", "train", "test")
_QUERIES = {MRR: ("Full captions as queries", "MRR"), MAP: ("Short phrases as queries", "mAP")}


@dataclass(frozen=True)
class Comparison:
    model: str  # its name in the results
    baseline: str  # its base's
    base: str  # the base's own name
    refusal: str | None  # why the model is only its base
    train: int  # pictures
    test: int
    results: list[Result]
    hits: list[Row]
    merits: Sequence[Row] = ()

    def write(self, path: Path) -> None:
        with write_artifact(path, KIND) as (folder, facts):
            write_results(folder, self.results)
            write_headlines(folder, [r for r in self.results if r.model == self.model])
            write_rows(folder / "hits.parquet", HITS, self.hits)
            write_rows(folder / "merits.parquet", MERITS, self.merits)
            facts.update({name: getattr(self, name) for name in _FACTS})

    @classmethod
    def read(cls, path: Path) -> "Comparison":
        facts, hits = read_manifest(path, KIND), read_table(path / "hits.parquet", HITS).to_pylist()
        merits = read_table(path / "merits.parquet", MERITS).to_pylist()
        about = {name: facts[name] for name in _FACTS}
        return cls(**about, results=read_results(path), hits=hits, merits=merits)

    def result(self, model: str, metric: str) -> Result | None:
        return next((r for r in self.results if (r.model, r.metric) == (model, metric)), None)

    def gain(self, metric: str) -> Result | None:
        return self.result(self.model, metric + AGAINST + self.baseline)

    @property
    def is_better(self) -> bool:
        gains = list(filter(None, map(self.gain, _QUERIES)))
        return any(gain.low > 0 for gain in gains) and not any(gain.high < 0 for gain in gains)

    @property
    def verdict(self) -> list[str]:
        """A sentence, and then a line for each kind of query."""
        who = "The model" if self.model == "model" else f"The model {self.model}"
        where = f"on {self.test:,} test pictures that it never saw"
        if self.refusal:
            lines = [f"{who} is its base, {self.base}, unchanged: {self.refusal}."]
        elif not self.results:
            lines = [f"{who} beat its base, {self.base}, on the validation pictures."]
        elif self.is_better:
            lines = [f"{who} beats its base, {self.base}, {where}."]
        else:
            lines = [f"{who} beat its base, {self.base}, in validation, but not clearly {where}."]
        if not self.results and self.train:
            lines.append("There are too few test pictures to score it.")
        for metric, (queries, unit) in _QUERIES.items():
            own, base = (self.result(name, metric) for name in (self.model, self.baseline))
            if own and base and (gain := self.gain(metric)):
                word = (
                    "better"
                    if gain.low > 0
                    else "worse"
                    if gain.high < 0
                    else "no clear difference"
                )
                against = (
                    f" among {self.test:,} test pictures"
                    if self.refusal
                    else f" against {base.value:.3f}: {word} ({gain.value:+.3f}; 95% interval "
                    f"{gain.low:+.3f} to {gain.high:+.3f})"
                )
                lines.append(f"{queries}, {unit} {own.value:.3f}{against}.")
        return lines
