"""Settings of the DCE loss, for backbones and vision-language models alike."""

from typing import Annotated, Literal

from pydantic import Field

from cutline.config.base import Positive, Settings


class ContrastSettings(Settings):
    temperature: Positive = 0.07
    weight: Positive = 1.0
    denominator: Literal["all", "negatives", "literal"] = "all"
    share: Annotated[float, Field(gt=0, le=1)] = 0.5  # of a batch's examples, which are anchors

    def anchors(self, batch_size: int) -> int:
        return max(2, round(self.share * batch_size))
