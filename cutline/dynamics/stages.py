"""The stages from events to a metric, and from captions to their pairs, and their report."""

from pathlib import Path

import pyarrow as pa

from cutline.core.feature import Contents, Section
from cutline.core.results import read_results
from cutline.core.stage import In, ReadingStage, ScoringStage, Stage
from cutline.core.state import State
from cutline.core.trial import Cost
from cutline.corpus.artifact import Corpus, read_captions
from cutline.dynamics import events
from cutline.dynamics.settings import CausalitySettings, EventsSettings, MiningSettings
from cutline.encoders.embeddings import OF_CAPTIONS, OF_TEXTS, Embeddings
from cutline.encoders.settings import EncoderSettings


class Events(ReadingStage):
    """Read ordered sentences into (earlier, later) pairs."""

    section, holds = "events", events.KIND

    settings: EventsSettings

    def run(self, state: State) -> None:
        from cutline.dynamics.ingest import ingest_events

        ingest_events(self.settings, self.out, synthetic=self.synthetic)


class Embed(Stage):
    """Encode a corpus's captions."""

    needs, on_demand = "ranks", True

    settings: EncoderSettings
    texts: In

    def run(self, state: State) -> None:
        from cutline.dynamics.embed import embed

        captions = read_captions(self.texts)
        embed(captions.select(OF_CAPTIONS.names), captions["text"], self.settings, self.out)

    def trial(self, folder: Path) -> Cost:
        from cutline.dynamics.trials import try_embed

        return try_embed(self, folder)


class EmbedEvents(Stage):
    """Encode the sentences of a set of events."""

    needs, on_demand = "ranks", True

    settings: EncoderSettings
    texts: In

    def run(self, state: State) -> None:
        from cutline.dynamics.embed import embed

        keys = pa.table({"text": events.EventSet.read(self.texts).texts()})
        embed(keys, keys["text"], self.settings, self.out)


class Causality(ScoringStage):
    """Learn the causality matrix W, and evaluate it on held-out events."""

    needs, trains = "ranks", True

    settings: CausalitySettings
    baseline_name: str
    events: In
    embeddings: In

    def run(self, state: State) -> None:
        from cutline.dynamics.learn_metric import ResultNames, learn_metric

        pairs, vectors = (
            events.EventSet.read(self.events),
            Embeddings.read(self.embeddings, OF_TEXTS),
        )
        names = ResultNames(self.model_name, self.baseline_name, self.task_name)
        learn_metric(pairs, vectors, self.settings, names, state, self.out)


class Mine(Stage):
    """Pair each caption with its nearest on another picture."""

    needs = "ranks"

    settings: MiningSettings
    embeddings: In
    metric: In | None

    def run(self, state: State) -> None:
        from cutline.dynamics.mine import mine_artifact

        mine_artifact(self.embeddings, self.metric, self.settings, self.out)


class Neighbours(Stage):
    """Compare the nearest neighbours under DCS with those under caption similarity."""

    needs = "cores"

    corpus: In
    captions: In
    embeddings: In
    metric: In
    examples: int

    def run(self, state: State) -> None:
        from cutline.dynamics.metric import Metric
        from cutline.dynamics.neighbourhoods import write_neighbours

        corpus, metric = Corpus.of_pictures(self.corpus, self.captions), Metric.read(self.metric)
        write_neighbours(corpus, self.embeddings, metric, self.examples, self.out)


class DynamicsSection(Section):
    """The report's section on learned metrics and mined pairs."""

    template, place = "report.html", 60

    metrics: dict[str, In]
    pairs: dict[str, In]
    neighbours: dict[str, In]  # by the name of their pairs

    def contents(self) -> Contents:
        from cutline.dynamics.report import metric_section, pairs_section

        metrics = [metric_section(name, path) for name, path in self.metrics.items()]
        pairs = [pairs_section(n, path, self.neighbours.get(n)) for n, path in self.pairs.items()]
        results = [result for path in self.metrics.values() for result in read_results(path)]
        return Contents({"metrics": metrics, "pairs": pairs}, results)
