"""Settings of the data of vision-language models and their tasks."""

from typing import Annotated

from pydantic import Field

from cutline.core.settings import Share, Text, Texts
from cutline.corpus.settings import EncodedSettings, SourceSettings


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
    captions: bool = True  #: `false` for pictures alone
    val_share: Share = 0.1
    test_share: Share = 0.1


class TextSettings(EncodedSettings):
    """An entry of `texts`."""

    words: Annotated[int, Field(ge=1, le=500)] = 50  #: The most in a passage
