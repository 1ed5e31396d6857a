"""The stages that make backbones, and their report."""

from pathlib import Path

from cutline.backbones.example_captions import EXAMPLES
from cutline.backbones.jobs import Alignment, ViewsJob
from cutline.backbones.settings import BackboneSettings, NetworkSettings
from cutline.core.feature import Contents, Section
from cutline.core.stage import In, Out, Stage
from cutline.core.state import State
from cutline.core.trial import Cost
from cutline.corpus.artifact import Corpus


class LoadBackbone(Stage):
    """Save random or published weights as a model, to serve as a baseline."""

    settings: NetworkSettings

    def run(self, state: State) -> None:
        from cutline.backbones.start import save_baseline

        save_baseline(self.settings, self.out)


class Tokenize(Stage):
    """Learn a vocabulary from a corpus's train captions."""

    corpus: In
    captions: In
    vocab_size: int

    def run(self, state: State) -> None:
        from cutline.backbones.tokenizer import train_tokenizer

        train_tokenizer(Corpus.read(self.corpus, self.captions), self.vocab_size, self.out)


class Views(ViewsJob, Stage):
    """Keep a frozen backbone's features for views of a corpus, for an adapter to train on."""

    needs = "ranks"

    def run(self, state: State) -> None:
        from cutline.backbones.start import starting_backbone
        from cutline.backbones.views import cache_views

        cache_views(self, starting_backbone(self.network), state)

    def trial(self, folder: Path) -> Cost:
        from cutline.backbones.trials import try_views

        return try_views(self, folder)


class PretrainBackbone(Stage):
    """Pretrain a backbone on a corpus's captions."""

    needs, trains = "ranks", True

    settings: BackboneSettings
    corpus: In
    captions: In
    tokenizer: In | None
    curves: Out
    pairs: In | None
    alignment: Alignment | None = None

    def run(self, state: State) -> None:
        from cutline.backbones.pretrain import pretrain
        from cutline.backbones.tokenizer import Tokenizer

        corpus = Corpus.read(self.corpus, self.captions)
        tokenizer = Tokenizer.read(self.tokenizer) if self.tokenizer else None
        pretrain(
            self.settings,
            corpus,
            tokenizer,
            state,
            self.out,
            self.curves,
            self.pairs,
            self.alignment,
        )

    def trial(self, folder: Path) -> Cost:
        from cutline.backbones.trials import try_pretrain_backbone

        return try_pretrain_backbone(self, folder)

    @property
    def curves_folder(self) -> Path | None:
        """The folder of the loss curves, or None for a ridge fit, which takes no steps."""
        return None if self.settings.adapter and self.settings.adapter.ridge else self.curves

    @property
    def outputs(self) -> list[Path]:
        return [self.out, *filter(None, [self.curves_folder])]


class Examples(Stage):
    """Caption the same few pictures with every captioning model."""

    needs = "a GPU"

    models: dict[str, In]
    corpora: dict[str, In]
    labelled: dict[str, In]
    count: int
    beams: int

    def run(self, state: State) -> None:
        from cutline.backbones.examples import caption_examples

        rows = caption_examples(self.models, self.corpora, self.labelled, self.count, self.beams)
        EXAMPLES.write(self.out, rows)


class BackbonesSection(Section):
    """The report's section on backbones."""

    template, place = "report.html", 40

    models: dict[str, In]
    examples: In | None

    def contents(self) -> Contents:
        from cutline.backbones.report import backbones_section

        return Contents(backbones_section(self.models, self.examples))
