"""What each kind of stage is told: its resolved settings, and the paths to read and write."""

from typing import Generic, Literal, TypeVar

from pydantic import Field

from cutline.config.alignment import FilterSettings, ScorerSettings
from cutline.config.backbone import AugmentSettings, BackboneSettings, NetworkSettings
from cutline.config.base import Settings
from cutline.config.clean import LookupSettings, WordingSettings
from cutline.config.data import CorpusSettings, LabelledSettings, LeakSettings
from cutline.config.dynamics import (
    CausalitySettings,
    EncoderSettings,
    EventsSettings,
    MiningSettings,
)
from cutline.config.site import SiteSettings
from cutline.config.tasks import DemoSettings, MatchSettings, ProbeSettings, Published


class Job(Settings):
    out: str


class DemoJob(Job):
    settings: DemoSettings


class ScrapeJob(Job):
    settings: SiteSettings
    synthetic: bool


class IngestJob(Job):
    settings: CorpusSettings
    synthetic: bool


class IngestLabelledJob(Job):
    settings: LabelledSettings
    synthetic: bool


class LookupJob(Job):
    settings: LookupSettings
    parentheses: bool
    corpus: str


class CleanJob(Job):
    settings: WordingSettings
    corpus: str
    lookups: str | None


class LeaksJob(Job):
    settings: LeakSettings
    corpus: str
    cleaned: str | None
    scored: dict[str, str]  # the sets whose val and test pictures are left out, by their keys

    @property
    def labelled(self) -> dict[str, str]:
        """Its name in copies of stages/leaks.py that users have edited."""
        return self.scored


class TokenizeJob(Job):
    corpus: str
    captions: str
    vocab_size: int


class ScorePairsJob(Job):
    settings: ScorerSettings
    corpus: str


class FilterJob(Job):
    settings: FilterSettings
    corpus: str
    captions: str
    scores: str


class ViewsJob(Job):
    network: NetworkSettings
    augment: AugmentSettings
    views: int | Literal["auto"]
    blocks: list[int] = Field(default_factory=list)
    corpus: str


class Alignment(Settings):
    """What the objective contrastive needs."""

    encoder: EncoderSettings
    embeddings: str
    views: str | None = None  # for an adapter


class MatchJob(Job):
    settings: MatchSettings
    model_name: str
    task_name: str
    corpus: str
    captions: str
    model: str | None  # or else a reference model
    embeddings: str | None  # of the captions, for a backbone
    reference: ScorerSettings | None


class PretrainJob(Job):
    settings: BackboneSettings
    corpus: str
    captions: str
    tokenizer: str | None
    curves: str
    pairs: str | None
    alignment: Alignment | None = None


class LoadBackboneJob(Job):
    settings: NetworkSettings


class FeaturesJob(Job):
    model: str
    labelled: str
    center_crop: float
    snapshots: bool
    of_base: bool = False  # of an adapted model


class ProbeJob(Job):
    settings: ProbeSettings
    model_name: str
    task_name: str
    labelled: str
    features: str


class SgdProbeJob(ProbeJob):
    model: str


class UmapJob(Job):
    features: dict[str, dict[str, str]]  # by labelled set, then by model
    labelled: dict[str, str]
    points: int


class ExamplesJob(Job):
    models: dict[str, str]
    corpora: dict[str, str]
    labelled: dict[str, str]
    count: int
    beams: int


class EventsJob(Job):
    settings: EventsSettings
    synthetic: bool


class EmbedJob(Job):
    settings: EncoderSettings
    texts: str  # events, or a corpus's captions


class CausalityJob(Job):
    settings: CausalitySettings
    model_name: str
    baseline_name: str
    task_name: str
    events: str
    embeddings: str


class MineJob(Job):
    settings: MiningSettings
    embeddings: str
    metric: str | None


class NeighboursJob(Job):
    corpus: str
    captions: str
    embeddings: str
    metric: str
    examples: int


class TaskScores(Settings):
    labelled: str  # the set's name
    scores: dict[str, str]  # by model


class MatchScores(Settings):
    baseline: str | None
    scores: dict[str, str]  # by model


class VlModel(Settings):
    runs: dict[str, str]  # the folder of each seed's
    ablation: str | None
    about: dict[str, str]  # what the report sets beside the paper's own choices


class VlScores(Settings):
    kind: str
    pictures: str
    scores: dict[str, list[str]]  # by model, one a seed


class VlReport(Settings):
    models: dict[str, VlModel]
    tasks: dict[str, VlScores]
    sets: dict[str, dict[str, str]]  # by the kind of artifact, then by name
    examples: int


class ReportJob(Job):
    title: str
    notes: list[str]
    published: list[Published]
    sites: dict[str, str]
    corpora: dict[str, str]
    cleaned: dict[str, str]
    captions: dict[str, str]
    labelled: dict[str, str]
    models: dict[str, str]
    tasks: dict[str, TaskScores]
    events: dict[str, str]
    metrics: dict[str, str]
    pairs: dict[str, str]
    neighbours: dict[str, str]  # by the name of their pairs
    umap: str | None
    examples: str | None
    vl: VlReport = VlReport(models={}, tasks={}, sets={}, examples=0)
    matches: dict[str, MatchScores] = Field(default_factory=dict)
    filters: dict[str, str] = Field(default_factory=dict)
    comparisons: dict[str, str] = Field(default_factory=dict)  # by adapted model


AnyJob = TypeVar("AnyJob", bound=Job)


class Plan(Settings, Generic[AnyJob]):
    """A stage's file in data/plan. The stage is stale whenever this changes."""

    stage: str
    code: str
    revisions: dict[str, str]  # of the models that it takes from the hub
    job: AnyJob
