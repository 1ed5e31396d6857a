"""The stages that give sets of pictures their regions."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cutline.core.errors import CutlineError
from cutline.core.stage import Stage, artifact
from cutline.vl.jobs import PictureSet
from cutline.vl.regions.settings import ExtractorSettings, RegionsEntry, SelectionSettings
from cutline.vl.stages import Extractor, Regions
from cutline.vl.tasks.kinds import VcrTask

if TYPE_CHECKING:
    from cutline.features import Params

PICTURE_SETS = ("corpora", "questions", "sequences")  # what regions are made for


def section_of(params: "Params", name: str) -> str:
    """Return the section of params.yaml that defines a set of pictures."""
    sections = [section for section in PICTURE_SETS if name in getattr(params, section)]
    if len(sections) > 1:
        raise CutlineError(f"{sections[1]}.{name}: {sections[0]} has that name too; rename one")
    return sections[0] if sections else "corpora"


class RegionNeeds:
    """Records which regions the models and tasks request, so that only those are extracted."""

    def __init__(self, params: "Params") -> None:
        self._params = params
        self._sets: dict[str, dict[str, PictureSet]] = {}  # by extractor, then by name

    def of(self, extractor: str, name: str) -> PictureSet:
        """Request one extractor's regions for a set of pictures, and return where they will be."""
        pictures = artifact(section_of(self._params, name), name)
        data = PictureSet(pictures=pictures, regions=artifact("regions", extractor, name))
        return self._sets.setdefault(extractor, {}).setdefault(name, data)

    def extractor(self, name: str) -> Path | None:
        return (
            None if self._params.regions[name].kind == "imported" else artifact("extractors", name)
        )

    def stages(self) -> Iterator[Stage]:
        params = self._params
        for name, entry in params.regions.items():
            for wanted in entry.sets:
                if any(wanted in getattr(params, section) for section in PICTURE_SETS):
                    self.of(name, wanted)
        with_boxes = {task.questions for task in params.tasks.values() if isinstance(task, VcrTask)}
        for name, sets in self._sets.items():
            entry, extractor = params.regions[name], self.extractor(name)
            if extractor:
                yield self._prepare(name, entry, extractor)
            for set_name, data in sets.items():
                files = entry.files.get(set_name, [])
                lacks_boxes = entry.kind == "boxes" and set_name not in with_boxes
                if not files and (lacks_boxes or not extractor):
                    raise CutlineError(
                        f"params.yaml: regions.{name}.files: names none for {set_name}, which "
                        f"needs these regions; add {set_name}: PATH"
                    )
                yield Regions(
                    of=[name, set_name],
                    pictures=data.pictures,
                    extractor=extractor,
                    files=files,
                    selection=SelectionSettings.part_of(entry),
                    out=data.regions,
                )

    def _prepare(self, name: str, entry: RegionsEntry, out: Path) -> Stage:
        backbone = self._params.backbones.get(entry.backbone or "")
        if entry.class_source == "classifier" and backbone:
            has_one = "tokens" in backbone.losses if backbone.corpus else backbone.weights
            if not has_one:
                raise CutlineError(
                    f"params.yaml: regions.{name}.classes: backbones.{entry.backbone} has no "
                    "classifier, as only published weights and the objective tokens give one; "
                    "set classes: kmeans"
                )
        fit_on = entry.fit_on or next(iter(self._sets[name]))
        return Extractor(
            of=[name],
            settings=ExtractorSettings.part_of(entry),
            backbone=artifact("backbones", entry.backbone) if entry.backbone else None,
            fit_on=artifact(section_of(self._params, fit_on), fit_on)
            if entry.class_source == "kmeans"
            else None,
            out=out,
        )
