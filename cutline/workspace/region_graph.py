"""The stages that give sets of pictures their regions."""

from collections.abc import Iterator
from pathlib import Path

from cutline.config.params import Params
from cutline.config.references import PICTURE_SETS, section_of
from cutline.config.regions import ExtractorSettings, RegionsEntry, SelectionSettings
from cutline.config.vl_jobs import ExtractorJob, PictureSet, RegionsJob
from cutline.config.vl_tasks import VcrTask
from cutline.errors import CutlineError
from cutline.workspace.data_graph import backbone_path, dependencies, set_path
from cutline.workspace.node import Stage, stage


class RegionNeeds:
    """Models and tasks ask for regions here. Only those asked for are made."""

    def __init__(self, params: Params) -> None:
        self._params = params
        self._sets: dict[str, dict[str, PictureSet]] = {}  # by extractor, then by name

    def of(self, extractor: str, name: str) -> PictureSet:
        pictures = set_path(section_of(self._params, name), name)
        data = PictureSet(pictures=pictures, regions=f"data/regions/{extractor}/{name}")
        return self._sets.setdefault(extractor, {}).setdefault(name, data)

    def extractor(self, name: str) -> str | None:
        return None if self._params.regions[name].kind == "imported" else f"data/extractors/{name}"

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
                selection = SelectionSettings.part_of(entry)
                job = RegionsJob(
                    pictures=data.pictures,
                    extractor=extractor,
                    files=files,
                    selection=selection,
                    out=data.regions,
                )
                inputs = [data.pictures, extractor, *dependencies(list(map(Path, files)))]
                yield stage("regions", [name, set_name], job, inputs)

    def _prepare(self, name: str, entry: RegionsEntry, out: str) -> Stage:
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
        job = ExtractorJob(
            settings=ExtractorSettings.part_of(entry),
            backbone=backbone_path(entry.backbone) if entry.backbone else None,
            fit_on=set_path(section_of(self._params, fit_on), fit_on)
            if entry.class_source == "kmeans"
            else None,
            out=out,
        )
        detector = dependencies([Path(entry.detector_folder)]) if entry.detector_folder else []
        return stage("extractor", [name], job, [job.backbone, job.fit_on, *detector])
