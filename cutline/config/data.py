"""Settings of the data that is read: pictures with captions, classes or tasks, and plain text."""

import codecs
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from cutline.config.base import Count, Settings, Share, Text, Texts

Format = Literal[
    "auto",
    "table",
    "folder",
    "imagefolder",
    "coco",
    "karpathy",
    "flickr",
    "webdataset",
    "corpus",
    "visualgenome",
    "visualcomet",
]


class EncodedSettings(Settings):
    """Files to read."""

    source: Annotated[Texts, Field(min_length=1)]
    encoding: Text | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"'{name}' is not a text encoding; try cp1251 or shift_jis") from None


class TableSettings(EncodedSettings):
    """How to read any of them that is a table."""

    split_column: Text | None = None
    sheet: Text | None = None


class StoreSettings(TableSettings):
    """Where pictures come from, and how they are split and stored."""

    image_column: Text | None = None
    keep_splits: bool = True
    val_share: Share = 0.05
    test_share: Share = 0.05
    group_duplicates: bool = True
    short_side: Annotated[int, Field(ge=16, le=8192)] = 384
    long_side: Annotated[int, Field(ge=16, le=8192)] = 768
    quality: Annotated[int, Field(ge=1, le=100)] = 90
    max_pixels: Count = 150_000_000
    max_reject_share: Share = 0.5

    @model_validator(mode="after")
    def _leaves_train(self) -> Self:
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave nothing to train on")
        return self


class SourceSettings(StoreSettings):
    """The same, for pictures that lie in files."""

    images: Texts = Field(default_factory=list)


class CorpusSettings(SourceSettings):
    """How a corpus is read."""

    format: Format = "auto"
    fill_splits: bool = False
    caption_column: Texts = Field(default_factory=list)
    max_images: Count | None = None
    max_captions: Count | None = None


class LeakSettings(Settings):
    """How a train picture is known to be one that is scored."""

    by_id: bool = True
    by_hash: bool = True


class LabelledSettings(SourceSettings):
    """How a labelled set is read."""

    label_column: Text | None = None
    classes: Text | list[Text] | dict[str, Text] | None = None  # a file, labels, or label: name
    val_labels: Text | None = None
    val_share: Share = 0.0
    test_share: Share = 0.2

    @field_validator("classes", mode="before")
    @classmethod
    def _numbers_as_labels(cls, value: object) -> object:
        if isinstance(value, list):
            return [str(label) if isinstance(label, int) else label for label in value]
        if not isinstance(value, str | dict | None):
            raise ValueError("should be a list of labels, a map from label to name, or a file")
        return value


class LabelledEntry(LabelledSettings):
    """An entry of `labelled`: how the set is read, and how models look at it."""

    center_crop: Annotated[float, Field(gt=0, le=1)] = 0.875


class QuestionsSettings(SourceSettings):
    """An entry of `questions`."""

    question_column: Text | None = None
    answer_column: Texts = Field(default_factory=list)
    val_share: Share = 0.1
    test_share: Share = 0.1


class SequencesSettings(SourceSettings):
    """An entry of `sequences`. Its shares are of whole sequences."""

    sequence_column: Text | None = None
    position_column: Text | None = None
    text_column: Text | None = None
    val_share: Share = 0.1
    test_share: Share = 0.1


class TextSettings(EncodedSettings):
    """An entry of `texts`."""

    words: Annotated[int, Field(ge=1, le=500)] = 50  # in a passage
