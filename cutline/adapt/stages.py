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

        adapt(self.settings, self.corpus, self.captions, state, self.out)

    def trial(self, folder: Path) -> Cost:
        from cutline.adapt.trials import try_adapt

        return try_adapt(self.settings, folder)


class Compare(ScoringStage):
    needs = "a GPU"

    model: In
    corpus: In
    captions: In

    def run(self, state: State) -> None:
        from cutline.adapt.evaluate import compare

        compare(self.model, self.corpus, self.captions, self.model_name, self.task_name, self.out)


class AdaptSection(Section):
    template, place = "report.html", 10

    comparisons: list[In]

    def contents(self) -> Contents:
        from cutline.adapt.comparison import Comparison
        from cutline.adapt.report import comparison_section

        comparisons = list(map(Comparison.read, self.comparisons))
        return Contents(
            {"comparisons": list(map(comparison_section, comparisons))},
            [result for each in comparisons for result in each.results],
            [line for each in comparisons for line in each.verdict],
        )
