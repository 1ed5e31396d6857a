"""The stage that indexes each adapted model's corpus, so that a teammate can pull the index."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cutline.core.feature import Feature
from cutline.core.stage import In, Stage, artifact
from cutline.core.state import State

if TYPE_CHECKING:
    from cutline.features import Params  # noqa: F401


class Index(Stage):
    """Index a corpus. Users' changes and newer files are added later, when the index is opened."""

    needs = "a GPU"

    model: In
    corpus: In

    def run(self, state: State) -> None:
        from cutline.collection.build import build_index

        build_index(self.model, self.corpus, self.out)


class Indexes(Feature["Params"]):
    def stages(self) -> Iterator[Stage]:
        for name, entry in self.params.adapted.items():
            model, corpus = artifact("backbones", name), artifact("corpora", entry.corpus)
            yield Index(of=[name], model=model, corpus=corpus, out=artifact("indexes", name))
