"""Settings of the tasks that judge vision-language models."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from cutline.config.base import Count, Settings, Text, Texts, as_list
from cutline.config.vl import ScheduleSettings, Tokens


class VlTask(Settings):
    models: Texts | None = None  # every entry of `vl` that can do the task

    @property
    def data(self) -> tuple[str, str, str]:
        """The key that names its data, the section, and the entry."""
        raise NotImplementedError


class RetrievalTask(VlTask):
    kind: Literal["retrieval"] = "retrieval"
    corpus: Text
    score_on: Literal["val", "test"] = "test"
    gallery: Annotated[int, Field(ge=2)] = 1000

    @property
    def data(self) -> tuple[str, str, str]:
        return "corpus", "corpora", self.corpus


class DceTask(VlTask):
    kind: Literal["dce"] = "dce"
    pairs: Text
    sample: Annotated[int, Field(ge=10)] = 2000

    @property
    def data(self) -> tuple[str, str, str]:
        return "pairs", "pairs", self.pairs


class FinetuneTask(VlTask):
    train: ScheduleSettings = ScheduleSettings()
    max_tokens: Tokens = 60
    train_on: Annotated[
        list[Literal["train", "val"]], BeforeValidator(as_list), Field(min_length=1)
    ] = Field(default=["train"])
    score_on: Literal["val", "test"] | None = None  # test if it has answers, else val
    tune_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1

    @model_validator(mode="after")
    def _scores_unseen(self) -> Self:
        if self.score_on in self.train_on:
            raise ValueError(f"score_on is {self.score_on}, which is also in train_on")
        return self


class _OnQuestions(FinetuneTask):
    questions: Text

    @property
    def data(self) -> tuple[str, str, str]:
        return "questions", "questions", self.questions


class _OnSequences(FinetuneTask):
    sequences: Text

    @property
    def data(self) -> tuple[str, str, str]:
        return "sequences", "sequences", self.sequences


class VqaTask(_OnQuestions):
    kind: Literal["vqa"] = "vqa"
    extra: Texts = Field(default_factory=list)  # further entries of `questions`, to train on
    answers: Annotated[int, Field(ge=2)] = 3129
    loss: Literal["binary", "softmax"] = "binary"
    start_from_words: bool = False


class VcrTask(_OnQuestions):
    kind: Literal["vcr"] = "vcr"
    max_tokens: Tokens = 220
    second_stage: ScheduleSettings | None = None
    separate: bool | None = None  # as published: only for VL-BERT


class EventOrderTask(_OnSequences):
    kind: Literal["event_order"] = "event_order"
    window: Count = 1


class ImageOrderTask(_OnSequences):
    kind: Literal["image_order"] = "image_order"
    split_by: Literal["sequence", "pair"] = "sequence"
    drop_captions: Annotated[float, Field(ge=0, le=1)] = 0.2


AnyFinetuneTask = VqaTask | VcrTask | EventOrderTask | ImageOrderTask
