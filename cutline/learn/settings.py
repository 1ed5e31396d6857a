"""Settings of the DCE loss."""

from typing import Annotated, Literal

from pydantic import Field

from cutline.core.settings import Positive, Settings


class ContrastSettings(Settings):
    """The DCE loss, for backbones and vision-language models alike."""

    temperature: Positive = 0.07
    weight: Positive = 1.0
    denominator: Literal["all", "negatives", "literal"] = "all"  #: Or `negatives` or `literal`
    share: Annotated[float, Field(gt=0, le=1)] = 0.5  #: Of a batch's examples, which are anchors

    def anchors(self, batch_size: int) -> int:
        return max(2, round(self.share * batch_size))
