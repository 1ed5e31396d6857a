"""Settings of the data that is read: pictures with captions or classes."""

import codecs
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from cutline.core.errors import suggest
from cutline.core.settings import FILES, Count, Location, Settings, Share, Text, Texts


class EncodedSettings(Settings):
    """Files to read."""

    source: Annotated[Texts, Field(min_length=1), FILES]  #: A file, folder or zip, or a list
    encoding: Text | None = None  #: Such as `cp1251`, to overrule detection

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"'{name}' is not a text encoding; try cp1251 or shift_jis") from None


class TableSettings(EncodedSettings):
    """Settings for the sources that are tables."""

    split_column: Text | None = None
    sheet: Text | None = None  #: Of a workbook


class StoreSettings(TableSettings):
    """Where pictures come from, and how they are split and stored."""

    image_column: Text | None = None
    keep_splits: bool = True  #: Keep the splits that the source gives
    val_share: Share = 0.05  #: Like `test_share`, for pictures with no given split
    test_share: Share = 0.05
    group_duplicates: bool = True  #: Keep near-duplicates in one split
    #: Like `long_side`, the most pixels stored
    short_side: Annotated[int, Field(ge=16, le=8192)] = 384
    long_side: Annotated[int, Field(ge=16, le=8192)] = 768
    quality: Annotated[int, Field(ge=1, le=100)] = 90  #: Of stored JPEGs
    max_pixels: Count = 150_000_000
    max_reject_share: Share = 0.5  #: More faulty rows are an error

    @model_validator(mode="after")
    def _leaves_train(self) -> Self:
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave nothing to train on")
        return self

    @property
    def limits(self) -> tuple[int, int, int, int]:
        return self.short_side, self.long_side, self.quality, self.max_pixels


class SourceSettings(StoreSettings):
    """Settings for pictures that are read from files."""

    #: Folders or zips, if the pictures are not beside the source
    images: Annotated[Texts, FILES] = Field(default_factory=list)


class CorpusSettings(SourceSettings):
    """How a corpus is read."""

    format: Text = "auto"
    fill_splits: bool = False  #: Cut a val or test split that is not given from train
    caption_column: Texts = Field(default_factory=list)  #: One or a list
    #: In its place, a template such as `'{Type} from {Origin}'`, or a list of them
    caption: Texts = Field(default_factory=list)
    keep_uncaptioned: bool = True  #: Keep the pictures that have no caption, to be searched
    max_images: Count | None = None  #: Like `max_captions` for each picture, it cuts the corpus
    max_captions: Count | None = None

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        from cutline.corpus.readers.formats import FORMATS

        if name not in FORMATS:
            raise ValueError(f"there is no format '{name}'; {suggest(name, FORMATS)}")
        return name

    @model_validator(mode="after")
    def _one_way_to_captions(self) -> Self:
        from cutline.corpus.readers.templates import columns_in

        if self.caption and self.caption_column:
            raise ValueError("give caption or caption_column, and not both")
        if not all(map(columns_in, self.caption)):
            raise ValueError("caption names its columns in braces, as in '{Type} from {Origin}'")
        return self


class Correction(Settings):
    """Users' corrections to one picture."""

    file: dict[str, str | bool | None]  # where it was last seen
    left_out: bool = False
    captions: list[str] = []  # in place of all that the picture has


class LabelledSettings(SourceSettings):
    """How a labelled set is read."""

    label_column: Text | None = None
    #: Those to keep: a list, a map from label to name, or a file
    classes: Annotated[Text | list[Text] | dict[str, Text] | None, Location("classes_file")] = None
    val_labels: Annotated[Text | None, FILES] = None  #: The labels of a flat `val/`
    val_share: Share = 0.0
    test_share: Share = 0.2

    @property
    def classes_file(self) -> str | None:
        return self.classes if isinstance(self.classes, str) else None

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

    #: The share of the short side that a model sees
    center_crop: Annotated[float, Field(gt=0, le=1)] = 0.875
