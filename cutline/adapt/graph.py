"""Build the stages for the entries of `adapted`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from cutline.adapt.settings import base_name
from cutline.adapt.stages import Adapt, AdaptSection, Compare
from cutline.core.errors import CutlineError, blamed_on
from cutline.core.feature import Feature, Needs, Reference, Section, of_kind
from cutline.core.stage import Stage, artifact

if TYPE_CHECKING:
    from cutline.features import Params  # noqa: F401


class Adaptation(Feature["Params"]):
    def references(self) -> Iterator[Reference]:
        for name, entry in self.params.adapted.items():
            yield f"adapted.{name}", "corpus", "corpora", entry.corpus

    def stages(self) -> Iterator[Stage]:
        params = self.params
        names = {name.lower() for name in (*params.backbones, *map(base_name, params.adapted))}
        for name, entry in params.adapted.items():
            if name.lower() in names or base_name(name) in params.backbones:
                raise CutlineError(
                    f"params.yaml: adapted.{name}: another model is named {name} or "
                    f"{base_name(name)}; rename one"
                )
            both: dict[str, Any] = {
                "of": [name],
                "corpus": artifact("corpora", entry.corpus),
                "captions": artifact("captions", entry.corpus),
            }
            model, out = artifact("backbones", name), artifact("comparisons", name)
            yield Adapt(**both, settings=entry, out=model)
            yield Compare(
                **both, model_name=name, task_name=f"test_{entry.corpus}", model=model, out=out
            )

    def check(self, needs: Needs) -> None:
        for name, entry in self.params.adapted.items():
            if entry.base_folder:
                from cutline.encoders.hub import read_config  # it loads torch

                with blamed_on(f"adapted.{name}.base"):
                    read_config(entry.base)

    def section(self, stages: Sequence[Stage]) -> Section:
        return AdaptSection(comparisons=[stage.out for stage in of_kind(Compare, stages)])
