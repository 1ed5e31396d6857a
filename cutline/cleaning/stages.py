"""The stages between a corpus and the captions that models train on, and their report."""

from itertools import starmap
from pathlib import Path

from cutline.cleaning.settings import FilterSettings, LeakSettings, LookupSettings, WordingSettings
from cutline.core.addresses import masked
from cutline.core.feature import Contents, Section
from cutline.core.stage import In, Stage
from cutline.core.state import State
from cutline.core.trial import Cost
from cutline.corpus.artifact import Corpus
from cutline.encoders.settings import ScorerSettings


class Lookup(Stage):
    """Look a corpus's names up in Wikidata. With that kept, cleaning again needs no network."""

    needs = "network"

    settings: LookupSettings
    parentheses: bool
    corpus: In

    def run(self, state: State) -> None:
        from cutline.cleaning.name_resolution import look_up

        captions = Corpus.read(self.corpus).captions["text"].unique().to_pylist()
        cache = None if self.settings.file else state.path
        lookups = look_up(captions, self.settings, self.parentheses, cache)
        lookups.write(self.out, masked(str(self.settings.wikidata)))


class Clean(Stage):
    """Clean a corpus's captions."""

    settings: WordingSettings
    corpus: In
    lookups: In | None

    def run(self, state: State) -> None:
        from cutline.cleaning.clean import clean_corpus
        from cutline.cleaning.lookup_table import Lookups

        lookups = Lookups.read(self.lookups) if self.lookups else None
        clean_corpus(Corpus.read(self.corpus), self.settings, lookups, self.out)


class Leaks(Stage):
    """Leave out of a corpus's train split the pictures that are scored."""

    on_demand = True

    settings: LeakSettings
    corpus: In
    cleaned: In | None
    scored: dict[str, In]  # the sets whose val and test pictures are left out, by their keys

    def run(self, state: State) -> None:
        from cutline.cleaning.leaks import drop_leaks

        drop_leaks(Corpus.read(self.corpus, self.cleaned), self.scored, self.settings, self.out)


class ScorePairs(Stage):
    """Score how well each train caption fits its picture, so that a new threshold costs nothing."""

    needs, on_demand = "ranks", True

    settings: ScorerSettings
    corpus: In

    def run(self, state: State) -> None:
        from cutline.cleaning.filter import score_pairs

        score_pairs(Corpus.read(self.corpus), self.settings, state, self.out)

    def trial(self, folder: Path) -> Cost:
        from cutline.cleaning.trials import try_score_pairs

        return try_score_pairs(self.settings, folder)


class Filter(Stage):
    """Drop the train captions that fit their pictures worst, or weigh them down."""

    on_demand = True

    settings: FilterSettings
    corpus: In
    captions: In
    scores: In

    def run(self, state: State) -> None:
        from cutline.cleaning.filter import apply_filter

        apply_filter(Corpus.read(self.corpus, self.captions), self.scores, self.settings, self.out)


class CleaningSection(Section):
    """The report's sections on cleaning, leaks and the filter."""

    template, place = "report.html", 80

    cleaned: dict[str, In]
    unleaked: dict[str, In]
    filtered: dict[str, In]

    def contents(self) -> Contents:
        from cutline.cleaning.report import cleaning_summary, filter_summary, leak_summary

        return Contents(
            {
                "cleaning": list(starmap(cleaning_summary, self.cleaned.items())),
                "leaks": list(starmap(leak_summary, self.unleaked.items())),
                "filters": list(starmap(filter_summary, self.filtered.items())),
            }
        )
