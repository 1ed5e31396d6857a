"""An entry of `corpora`: where it comes from, and what is done to it before training."""

from typing import Self

from pydantic import field_validator, model_validator

from cutline.config.alignment import FilterSettings
from cutline.config.base import Text, Texts
from cutline.config.clean import CleanSettings
from cutline.config.data import CorpusSettings, LeakSettings
from cutline.config.site import is_address


class CorpusEntry(CorpusSettings):
    source: Texts
    site: Text | None = None
    clean: CleanSettings | None = None
    filter: FilterSettings | None = None
    leaks: LeakSettings = LeakSettings()

    @field_validator("clean", "filter", mode="before")
    @classmethod
    def _switch(cls, value: object) -> object:
        return ({} if value else None) if isinstance(value, bool) else value

    @model_validator(mode="before")
    @classmethod
    def _site_stands_for_source(cls, given: object) -> object:
        if isinstance(given, dict) and given.get("site") and not given.get("source"):
            return given | {"source": []}
        return given

    @model_validator(mode="after")
    def _has_origin(self) -> Self:
        if not self.source and not self.site:
            raise ValueError("source is empty")
        if any(map(is_address, self.source)):
            raise ValueError("an address goes in an entry of sites; name that entry in site")
        return self
