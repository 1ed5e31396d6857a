"""The `demo` section."""

from typing import Annotated

from pydantic import Field

from cutline.core.settings import Seed, Settings


class DemoSettings(Settings):
    """The `demo` section: how much synthetic data to draw."""

    #: How many pictures to draw into `data/demo`, as are the rest
    captioned: Annotated[int, Field(ge=20)] = 2000
    labelled: Annotated[int, Field(ge=24)] = 600
    magazine: Annotated[int, Field(ge=0)] = 0
    stories: Annotated[int, Field(ge=0)] = 0  #: Sequences of events
    questions: Annotated[int, Field(ge=0)] = 0  #: For VQA
    choices: Annotated[int, Field(ge=0)] = 0  #: For VCR
    clips: Annotated[int, Field(ge=0)] = 0  #: Of three pictures, for ordering
    seed: Seed = 0
