"""The stages that evaluate image models by a probe and by retrieval, and their report."""

from typing import ClassVar

from cutline.core import ranks
from cutline.core.feature import Contents, Section
from cutline.core.stage import In, Resource, ScoringStage, Stage
from cutline.core.state import State
from cutline.corpus.artifact import LabelledSet
from cutline.evaluation import features
from cutline.evaluation.jobs import BiasInputs, MatchJob, MatchScores, ProbeScores
from cutline.evaluation.settings import ProbeSettings


class Features(Stage):
    """Keep a frozen model's features for a labelled set."""

    needs = "ranks"

    model: In
    labelled: In
    center_crop: float
    snapshots: bool
    of_base: bool = False  # of an adapted model

    def run(self, state: State) -> None:
        from cutline.adapt.model import BASE
        from cutline.evaluation.extract import extract_features
        from cutline.inference.loading import open_embedder

        model = open_embedder(self.model / BASE if self.of_base else self.model)
        extract_features(model, self.labelled, self.center_crop, self.snapshots, self.out)


class Probe(ScoringStage):
    """Score cached features with a logistic probe."""

    needs: ClassVar[Resource] = "cores"

    settings: ProbeSettings
    labelled: In
    features: In

    def run(self, state: State) -> None:
        from cutline.evaluation.probe import Splits, probe

        splits = Splits.of(LabelledSet.read(self.labelled), self.settings.score_on)
        cached = features.ProbeFeatures.read(self.features)
        probe(splits, cached, self.settings, self.model_name, self.task_name).write(self.out)


class ProbeSgd(Probe):
    """Score a backbone with a linear layer trained by SGD on augmented pictures."""

    needs, trains = "ranks", True

    model: In

    def run(self, state: State) -> None:
        from cutline.backbones.folder import ModelFolder
        from cutline.evaluation.probe import Splits, probe
        from cutline.evaluation.sgd_probe import sgd_predictions

        given, model = self.settings, ModelFolder.read(self.model)
        splits = Splits.of(LabelledSet.read(self.labelled), given.score_on)
        cached = features.ProbeFeatures.read(self.features)
        predicted = sgd_predictions(model, splits, cached, given.sgd, given.seed, state)
        if ranks.is_first():
            probe(splits, cached, given, self.model_name, self.task_name, predicted).write(self.out)

    @property
    def name(self) -> str:
        return "-".join([Probe.kind, *self.of])


class Match(MatchJob, ScoringStage):
    """Score retrieval between held-out pictures and their captions."""

    needs = "a GPU"

    def run(self, state: State) -> None:
        from cutline.encoders.hub import HubEmbedder
        from cutline.evaluation.match import match
        from cutline.inference.loading import open_embedder

        match(
            self,
            HubEmbedder(self.reference.model)
            if self.reference
            else open_embedder(f"./{self.model}"),
        )


class Umap(Stage):
    """Map every model's features to two dimensions, in one process, as UMAP is slow to compile."""

    features: dict[str, dict[str, In]]  # by labelled set, then by model
    labelled: dict[str, In]
    points: int

    def run(self, state: State) -> None:
        from cutline.evaluation.projection import project

        rows = []
        for name, by_model in self.features.items():
            labelled = LabelledSet.read(self.labelled[name])
            for model, path in by_model.items():
                points = project(labelled, features.ProbeFeatures.read(path), self.points)
                rows += [{**point, "labelled": name, "model": model} for point in points]
        features.UMAP.write(self.out, rows)


class Topics(Stage):
    """Find the countries, makers and classes that a corpus's captions name."""

    corpus: In
    domain: list[str]
    spacy_model: str

    def run(self, state: State) -> None:
        from cutline.evaluation.topics import write_topics

        write_topics(self.corpus, self.domain, self.spacy_model, self.out)


class EvaluationSection(Section):
    """The report's section on probe and match tasks."""

    template, place = "report.html", 20

    probes: dict[str, ProbeScores]
    matches: dict[str, MatchScores]
    baselines: list[str]  # the models that were not trained here
    umap: In | None

    def contents(self) -> Contents:
        from cutline.evaluation.report import evaluation_contents

        return evaluation_contents(self)


class BiasSection(Section):
    """The report's section on bias in the captions."""

    template, place = "bias.html", 70

    corpora: dict[str, BiasInputs]

    def contents(self) -> Contents:
        from cutline.evaluation.bias import bias_of

        return Contents({"biases": [bias_of(*each) for each in self.corpora.items()]})
