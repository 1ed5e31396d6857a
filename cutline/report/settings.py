"""The `report` section."""

from typing import Annotated

from pydantic import Field

from cutline.core.settings import Settings, Share, Text, Texts


class Published(Settings):
    """Figures from a paper, shown apart from the run's own."""

    source: Text
    note: str = ""
    top1: dict[str, Share]  #: A map from name to share


class ReportSettings(Settings):
    """The `report` section."""

    title: Text = "cutline report"
    notes: Texts = Field(default_factory=list)  #: Paragraphs above the results
    examples: Annotated[int, Field(ge=0, le=100)] = 5  #: For each data set and task, or 0
    beams: Annotated[int, Field(ge=1, le=64)] = 5
    umap_points: Annotated[int, Field(ge=0, le=10_000)] = 1000  #: The most in a map, or 0
    published: list[Published] = Field(default_factory=list)  #: A list of papers' figures
