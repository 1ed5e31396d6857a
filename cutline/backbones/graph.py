"""Build the stages for the entries of `backbones`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cutline.backbones.jobs import Alignment
from cutline.backbones.settings import BackboneSettings, NetworkSettings
from cutline.backbones.stages import (
    BackbonesSection,
    Examples,
    LoadBackbone,
    PretrainBackbone,
    Tokenize,
    Views,
)
from cutline.core.errors import CutlineError
from cutline.core.feature import Feature, Need, Needs, Reference, Section, of_kind
from cutline.core.stage import Stage, artifact

if TYPE_CHECKING:
    from cutline.features import Params  # noqa: F401


class Backbones(Feature["Params"]):
    """The feature that loads and pretrains image backbones."""

    def references(self) -> Iterator[Reference]:
        for name, entry in self.params.backbones.items():
            if entry.corpus:
                yield (key := f"backbones.{name}"), "corpus", "corpora", entry.corpus
                if entry.dce:
                    yield key, "dce", "pairs", entry.dce
                if "contrastive" in entry.losses:
                    yield key, "contrastive.encoder", "encoders", entry.contrastive.encoder

    def stages(self) -> Iterator[Stage]:
        params, views = self.params, dict[str, Path]()
        for name, entry in params.backbones.items():
            if entry.corpus:
                yield from self._pretraining(name, entry, entry.corpus, views)
            else:
                network = NetworkSettings.part_of(entry)
                yield LoadBackbone(of=[name], settings=network, out=artifact("backbones", name))
        captioners = [
            n for n, e in params.backbones.items() if e.corpus and "bicaption" in e.losses
        ]
        if captioners and params.report.examples:
            yield Examples(
                models={name: artifact("backbones", name) for name in captioners},
                corpora={name: artifact("corpora", name) for name in params.corpora},
                labelled={name: artifact("labelled", name) for name in params.labelled},
                count=params.report.examples,
                beams=params.report.beams,
                out=artifact("examples"),
            )

    def _pretraining(
        self, name: str, entry: BackboneSettings, source: str, shared: dict[str, Path]
    ) -> Iterator[Stage]:
        """Yield one backbone's stages. Adapters with equal views reuse them through `shared`."""
        corpus, captions = artifact("corpora", source), artifact("captions", source)
        tokenizer = views = alignment = pairs = None
        if entry.reads_tokens:
            # A tokenizer each, so that `dvc exp run -S ...vocab_size=N` keeps the graph's shape.
            tokenizer, size = artifact("tokenizers", name), entry.vocab_size
            yield Tokenize(
                of=[name], corpus=corpus, captions=captions, vocab_size=size, out=tokenizer
            )
        if entry.adapter:
            stage = Views(
                of=[name],
                network=NetworkSettings.part_of(entry),
                augment=entry.augment,
                views=entry.adapter.views,
                blocks=entry.adapter.blocks,
                corpus=corpus,
                out=artifact("views", name),
            )
            views = shared.setdefault(stage.model_dump_json(exclude={"of", "out"}), stage.out)
            if views == stage.out:
                yield stage
        if "contrastive" in entry.losses:
            encoder = self.params.encoders[entry.contrastive.encoder]
            vectors = artifact("embeddings", "corpora", source, entry.contrastive.encoder)
            alignment = Alignment(encoder=encoder, embeddings=vectors, views=views)
        if entry.dce and "dce" in entry.losses:
            if self.params.pairs[entry.dce].corpus != source:
                raise CutlineError(
                    f"params.yaml: backbones.{name}.dce: has pairs of another corpus than {source}"
                )
            pairs = artifact("pairs", entry.dce)
        yield PretrainBackbone(
            of=[name],
            settings=entry,
            corpus=corpus,
            captions=captions,
            tokenizer=tokenizer,
            pairs=pairs,
            alignment=alignment,
            curves=artifact("curves", name),
            out=artifact("backbones", name),
        )

    def splits_needed(self) -> Iterator[Need]:
        return ((f"corpora.{entry.corpus}", ["train"]) for entry in self.params.backbones.values())

    def check(self, needs: Needs) -> None:
        for name, entry in self.params.backbones.items():
            from cutline.backbones.start import check_backbone  # it loads torch

            check_backbone(f"backbones.{name}", entry)

    def section(self, stages: Sequence[Stage]) -> Section | None:
        models = {name: artifact("backbones", name) for name in self.params.backbones}
        examples = next((stage.out for stage in of_kind(Examples, stages)), None)
        return BackbonesSection(models=models, examples=examples) if models else None
