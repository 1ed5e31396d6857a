"""Build the stages that turn each entry of `corpora` into `data/captions/NAME`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cutline.cleaning.settings import LookupSettings, WordingSettings
from cutline.cleaning.stages import Clean, CleaningSection, Filter, Leaks, Lookup, ScorePairs
from cutline.core.errors import blamed_on
from cutline.core.feature import Feature, Needs, Section, outputs_of
from cutline.core.stage import Stage, artifact
from cutline.encoders.settings import ScorerSettings

if TYPE_CHECKING:
    from cutline.features import Params


class Cleaning(Feature["Params"]):
    """The feature that adds the look-up, cleaning, leak and filter stages of each corpus."""

    def stages(self) -> Iterator[Stage]:
        for name, entry in self.params.corpora.items():
            corpus, cleaned, lookups = artifact("corpora", name), None, None
            if entry.clean and entry.clean.wikidata:
                yield Lookup(
                    of=[name],
                    settings=LookupSettings.part_of(entry.clean),
                    parentheses=entry.clean.parentheses,
                    corpus=corpus,
                    out=(lookups := artifact("lookups", name)),
                )
            if entry.clean:
                wording, cleaned = WordingSettings.part_of(entry.clean), artifact("cleaned", name)
                yield Clean(
                    of=[name], settings=wording, corpus=corpus, lookups=lookups, out=cleaned
                )
            yield Leaks(
                of=[name],
                settings=entry.leaks,
                corpus=corpus,
                cleaned=cleaned,
                scored=scored_sets(self.params, corpus),
                out=(unleaked := artifact("unfiltered" if entry.filter else "captions", name)),
            )
            if entry.filter:
                scorer, scores = ScorerSettings.part_of(entry.filter), artifact("pair_scores", name)
                yield ScorePairs(of=[name], settings=scorer, corpus=corpus, out=scores)
                yield Filter(
                    of=[name],
                    settings=entry.filter,
                    corpus=corpus,
                    captions=unleaked,
                    scores=scores,
                    out=artifact("captions", name),
                )

    def check(self, needs: Needs) -> None:
        for name, corpus in self.params.corpora.items():
            if (clean := corpus.clean) and (clean.entities or clean.wikidata):
                from cutline.cleaning.entities import require_model

                with blamed_on(f"corpora.{name}.clean.spacy_model"):
                    require_model(clean.spacy_model)

    def section(self, stages: Sequence[Stage]) -> Section:
        cleaned, unleaked, filtered = (outputs_of(kind, stages) for kind in (Clean, Leaks, Filter))
        return CleaningSection(cleaned=cleaned, unleaked=unleaked, filtered=filtered)


def scored_sets(params: "Params", but: Path) -> dict[str, Path]:
    """Return the sets of pictures that tasks evaluate on, except `but`, by their settings keys."""
    named = (task.data[1:] for task in params.tasks.values())
    return {
        f"{section}.{name}": artifact(section, name)
        for section, name in named
        if section != "pairs" and artifact(section, name) != but
    }
