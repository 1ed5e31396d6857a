"""What the stages of regions, vision-language models and their tasks are told."""

from typing import Annotated

from pydantic import Field

from cutline.config.base import Settings
from cutline.config.data import QuestionsSettings, SequencesSettings, TextSettings
from cutline.config.jobs import Job
from cutline.config.regions import IMAGENET_WEIGHTS, ExtractorSettings, SelectionSettings
from cutline.config.vl import VlSettings
from cutline.config.vl_tasks import AnyFinetuneTask, DceTask, RetrievalTask


class TextJob(Job):
    settings: TextSettings


class QuestionsJob(Job):
    settings: QuestionsSettings
    synthetic: bool


class SequencesJob(Job):
    settings: SequencesSettings
    synthetic: bool


class ExtractorJob(Job):
    settings: ExtractorSettings
    backbone: str | None
    fit_on: str | None

    @property
    def repository(self) -> str | None:
        return None if self.backbone else IMAGENET_WEIGHTS


class RegionsJob(Job):
    pictures: str
    extractor: str | None  # none for imported features
    files: list[str]
    selection: SelectionSettings


class PictureSet(Settings):
    pictures: str
    regions: str


class CaptionSet(PictureSet):
    captions: str
    pairs: str | None = None


class PretrainVlJob(Job):
    settings: VlSettings
    seed: int
    corpora: dict[str, CaptionSet]
    text: str | None
    extractor: str | None
    curves: str


class ScoreJob(Job):
    model: str
    model_name: str
    task_name: str


class RetrieveJob(ScoreJob):
    settings: RetrievalTask
    data: CaptionSet


class CosinesJob(ScoreJob):
    settings: DceTask
    data: CaptionSet
    examples: int


class FinetuneJob(ScoreJob):
    settings: Annotated[AnyFinetuneTask, Field(discriminator="kind")]
    seed: int
    data: list[PictureSet]  # the task's own, then those that it only trains on
    finetuned: str | None  # none for the text-only baseline, which is not kept
