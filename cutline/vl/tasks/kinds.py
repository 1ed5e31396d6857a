"""The settings of every vision-language task.

To add one, write its file and an entry here. Tasks are referred to by import path, so that params
can be checked without loading torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, Union

from pydantic import BeforeValidator, Field, model_validator

from cutline.core.settings import Count, Settings, Text, Texts, as_list
from cutline.vl.settings import ScheduleSettings, Tokens


class VlTask(Settings):
    """The settings that all vision-language tasks share."""

    kind: str
    models: Texts | None = None  #: Entries of `vl`. All, if unset.

    @property
    def data(self) -> tuple[str, str, str]:
        """The key that names its data, the section, and the entry."""
        raise NotImplementedError


class RetrievalTask(VlTask):
    """The settings of zero-shot retrieval between a corpus's pictures and captions."""

    kind: Literal["retrieval"] = "retrieval"
    corpus: Text
    score_on: Literal["val", "test"] = "test"
    gallery: Annotated[int, Field(ge=2)] = 1000

    @property
    def data(self) -> tuple[str, str, str]:
        return "corpus", "corpora", self.corpus


class DceTask(VlTask):
    """The settings of the task that compares the cosines of mined and of random pairs."""

    kind: Literal["dce"] = "dce"
    pairs: Text
    sample: Annotated[int, Field(ge=10)] = 2000
    #: Other pictures, whose nearest the report shows: a corpus, questions or sequences
    nearest_in: Text | None = None

    @property
    def data(self) -> tuple[str, str, str]:
        return "pairs", "pairs", self.pairs


class FinetuneTask(VlTask):
    """The settings that all tasks with finetuning share."""

    linear: ClassVar[bool] = False  # its `Task` poses a problem for the linear baselines

    train: ScheduleSettings = ScheduleSettings()
    max_tokens: Tokens = 60
    train_on: Annotated[
        list[Literal["train", "val"]], BeforeValidator(as_list), Field(min_length=1)
    ] = Field(default=["train"])
    score_on: Literal["val", "test"] | None = None  #: If unset, test if it has answers, or else val
    #: Of train, if a checkpoint cannot be chosen on val
    tune_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1

    @model_validator(mode="after")
    def _scores_unseen(self) -> Self:
        if self.score_on in self.train_on:
            raise ValueError(f"score_on is {self.score_on}, which is also in train_on")
        return self


class OnQuestions(FinetuneTask):
    """A finetuning task whose data is an entry of `questions`."""

    questions: Text

    @property
    def data(self) -> tuple[str, str, str]:
        return "questions", "questions", self.questions


class OnSequences(FinetuneTask):
    """A finetuning task whose data is an entry of `sequences`."""

    sequences: Text

    @property
    def data(self) -> tuple[str, str, str]:
        return "sequences", "sequences", self.sequences


class VqaTask(OnQuestions):
    """The settings of visual question answering."""

    linear = True

    kind: Literal["vqa"] = "vqa"
    extra: Texts = Field(default_factory=list)  #: Further entries of `questions`, to train on
    answers: Annotated[int, Field(ge=2)] = 3129
    loss: Literal["binary", "softmax"] = "binary"  #: Or `softmax`, which learns faster
    start_from_words: bool = False  #: Start VL-BERT's answers from their words' embeddings


class VcrTask(OnQuestions):
    """The settings of visual commonsense reasoning."""

    kind: Literal["vcr"] = "vcr"
    max_tokens: Tokens = 220
    second_stage: ScheduleSettings | None = None  #: Pretrain UNITER on the right answers first
    #: An encoder each for answers and rationales. If unset, only for VL-BERT.
    separate: bool | None = None


class EventOrderTask(OnSequences):
    """The settings of event ordering: is a sentence before, at or after a picture?"""

    linear = True

    kind: Literal["event_order"] = "event_order"
    window: Count = 1


class ImageOrderTask(OnSequences):
    """The settings of image ordering: which of two pictures comes first?"""

    linear = True

    kind: Literal["image_order"] = "image_order"
    #: Or `pair`, Ma et al.'s, which puts one clip on both sides
    split_by: Literal["sequence", "pair"] = "sequence"
    drop_captions: Annotated[float, Field(ge=0, le=1)] = 0.2  #: So that `order` works without them


FINETUNED: dict[type[FinetuneTask], str] = {
    VqaTask: "cutline.vl.tasks.vqa:Vqa",
    VcrTask: "cutline.vl.tasks.vcr:Vcr",
    EventOrderTask: "cutline.vl.tasks.event_order:EventOrder",
    ImageOrderTask: "cutline.vl.tasks.image_order:ImageOrder",
}

if TYPE_CHECKING:
    AnyFinetuneTask = FinetuneTask
else:
    AnyFinetuneTask = Annotated[Union[*FINETUNED], Field(discriminator="kind")]


def task_class(kind: str) -> Any:
    """Import and return the `Task` class of a kind that is finetuned."""
    (name,) = (
        name
        for settings, name in FINETUNED.items()
        if settings.model_fields["kind"].default == kind
    )
    return resolve_name(name)
