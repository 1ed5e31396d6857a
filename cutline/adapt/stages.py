"""The stages that adapt a base to a corpus and score the two side by side, and their report."""

from pathlib import Path

from cutline.adapt.settings import AdaptSettings
from cutline.core.feature import Contents, Section
from cutline.core.stage import In, ScoringStage, Stage
from cutline.core.state import State
from cutline.core.trial import Cost


class Adapt(Stage):
    needs, trains = "ranks", True

    settings: AdaptSettings
    corpus: In
    captions: In

    def run(self, state: State) -> None:
        from cutline.adapt.fit import adapt

        adapt(self, state)

    def trial(self, folder: Path) -> Cost:
        from cutline.adapt.trials import try_adapt

        return try_adapt(self, folder)


class Compare(ScoringStage):
    needs = "a GPU"

    model: In
    corpus: In
    captions: In

    def run(self, state: State) -> None:
        from cutline.adapt.compare import compare

        compare(self)


class AdaptSection(Section):
    template, place = "report.html", 10

    comparisons: list[In]

    def contents(self) -> Contents:
        from cutline.adapt.comparison import Comparison
        from cutline.adapt.report import comparison_section

        found = list(map(Comparison.read, self.comparisons))
        return Contents(
            {"comparisons": list(map(comparison_section, found))},
            [result for each in found for result in each.results],
            [line for each in found for line in each.verdict],
        )
