"""An entry of `adapted`."""

from typing import Annotated

from pydantic import Field

from cutline.core.settings import Count, Location, Positive, Seed, Settings, Text, is_folder

SIGLIP2 = "google/siglip2-base-patch16-224"


class LoraSettings(Settings):
    """How the last blocks are tuned, if any are."""

    rank: Count = 16
    epochs: Count = 4
    batch_size: Annotated[int, Field(ge=2)] = 48
    lr: Positive = 0.001
    cache_gb: Positive = 4.0  #: Tuning uses as many pictures as have their states fit in this


class AdaptSettings(Settings):
    corpus: Text
    #: SigLIP or CLIP, by hub name or as `./PATH`
    base: Annotated[Text, Location("base_folder", "./")] = SIGLIP2
    blocks: Annotated[int, Field(ge=0)] = 0  #: How many last blocks of each tower to tune
    lora: LoraSettings = LoraSettings()
    max_pictures: Count = 50_000  #: The most to learn from
    seed: Seed = 0

    @property
    def repository(self) -> str | None:
        return None if self.base_folder else self.base

    @property
    def base_folder(self) -> str | None:
        return self.base if is_folder(self.base) else None


def base_name(model: str) -> str:
    """What the results call a model's base."""
    return f"{model}_base"
