"""Settings of caption cleaning (Kern, section 2.8.3)."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from cutline.config.base import Positive, Settings, Text, Texts, as_list
from cutline.config.site import check_address, is_address

EntityKind = Literal["location", "date", "quantity"]
ENTITY_KINDS: list[EntityKind] = ["location", "date", "quantity"]


def _kinds(value: object) -> object:
    return (ENTITY_KINDS if value else []) if isinstance(value, bool) else as_list(value)


def _source(text: str) -> str:
    return check_address(text) if is_address(text) else text


class LookupSettings(Settings):
    """Where names are looked up."""

    wikidata: Annotated[Text, AfterValidator(_source)] | None = None
    requests_per_second: Positive | None = None

    @property
    def file(self) -> str | None:
        return None if self.wikidata and is_address(self.wikidata) else self.wikidata


class WordingSettings(Settings):
    """What is done to a caption."""

    parentheses: bool = True
    hypernyms: Literal["replace", "append"] = "replace"
    domain: Texts = Field(default_factory=list)
    entities: Annotated[list[EntityKind], BeforeValidator(_kinds)] = ENTITY_KINDS
    spacy_model: Text = "en_core_web_sm"
    punctuation: bool = True
    accents: bool = True
    case: bool = True
    whitespace: bool = True


class CleanSettings(WordingSettings, LookupSettings):
    """The `clean` key of a corpus."""
