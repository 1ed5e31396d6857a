"""The `demo` section."""

from typing import Annotated

from pydantic import Field

from cutline.core.settings import Seed, Settings


class DemoSettings(Settings):
    """The `demo` section: how much synthetic data to draw."""

    captioned: Annotated[int, Field(ge=20)] = 2000
    labelled: Annotated[int, Field(ge=24)] = 600
    magazine: Annotated[int, Field(ge=0)] = 0
    stories: Annotated[int, Field(ge=0)] = 0
    questions: Annotated[int, Field(ge=0)] = 0
    choices: Annotated[int, Field(ge=0)] = 0
    clips: Annotated[int, Field(ge=0)] = 0
    seed: Seed = 0
