"""The inputs of vision-language training, scoring and reporting, as plain records.

A stage inherits its fields from its job, so the code that does the work imports no stage.
"""

from cutline.core.settings import Settings
from cutline.core.stage import In, MaybeOut, Out
from cutline.encoders.settings import EncoderSettings
from cutline.evaluation.jobs import ScoringJob
from cutline.vl.settings import VlSettings
from cutline.vl.tasks.kinds import AnyFinetuneTask, DceTask, RetrievalTask


class PictureSet(Settings):
    """The folders of a set of pictures and of their regions."""

    pictures: In
    regions: In


class CaptionSet(PictureSet):
    """A set of pictures with its captions and, for DCE, its mined pairs."""

    captions: In
    pairs: In | None = None


class VlModel(Settings):
    """One entry of `vl` as the report sees it, with the entries that it is compared with."""

    runs: dict[str, In]  # the model folder of each seed
    ablation: str | None
    controls: list[str]  # the same with DCE on pairs that no metric chose
    about: dict[str, str]  # what the report sets beside the paper's own choices

    @property
    def rivals(self) -> list[str | None]:
        return [self.ablation, *self.controls]


class VlScores(Settings):
    """The score folders of one task, with the pictures that its examples come from."""

    kind: str
    pictures: In
    scores: dict[str, list[In]]  # by model, one a seed


class PretrainingJob(Settings):
    """The settings, data and output folders of one pretraining run."""

    out: Out
    settings: VlSettings
    seed: int
    start: In | None
    corpora: dict[str, CaptionSet]
    text: In | None
    extractor: In | None
    curves: Out


class RetrievalJob(ScoringJob):
    """The model and the corpus for zero-shot retrieval."""

    model: In
    settings: RetrievalTask
    data: CaptionSet


class CosinesJob(ScoringJob):
    """The model and the mined pairs whose cosine similarities are measured."""

    model: In
    bert: In | None  # the folder that the model started from, if it did from one
    settings: DceTask
    data: CaptionSet
    others: PictureSet | None = None  # in which nearest pictures are sought, if not in `data`
    examples: int


class FinetuningJob(ScoringJob):
    """The model, the task and the data of one finetuning run."""

    model: In
    settings: AnyFinetuneTask
    seed: int
    data: list[PictureSet]  # the task's set, then any extra training sets
    finetuned: MaybeOut  # none for the text-only baseline, which is not kept


class LinearBaselinesJob(ScoringJob):
    """The task and the data on which the logistic regression baselines are fitted."""

    settings: AnyFinetuneTask
    data: PictureSet
    encoder: EncoderSettings
    frozen: Out  # beside `out`, which is for the words


class LinearRetrievalJob(ScoringJob):
    """The corpus and the sentence encoder for the ridge regression baseline of retrieval."""

    settings: RetrievalTask
    data: CaptionSet
    encoder: EncoderSettings
