"""Settings of all that is done to a corpus's captions before a model trains on them."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cutline.core.addresses import check_address, is_address
from cutline.core.settings import FILES, Positive, Settings, Share, Text, Texts, as_list, switch
from cutline.corpus.settings import CorpusSettings
from cutline.encoders.settings import ScorerSettings

EntityKind = Literal["location", "date", "quantity"]
ENTITY_KINDS: list[EntityKind] = ["location", "date", "quantity"]


def _kinds(value: object) -> object:
    return (ENTITY_KINDS if value else []) if isinstance(value, bool) else as_list(value)


def _source(text: str) -> str:
    return check_address(text) if is_address(text) else text


class LookupSettings(Settings):
    """Settings of where names are looked up."""

    #: An API's address, a dump or a table
    wikidata: Annotated[Annotated[Text, AfterValidator(_source)] | None, FILES] = None
    #: 3 to Wikidata, and 50 to another server, if unset
    requests_per_second: Positive | None = None

    @property
    def file(self) -> str | None:
        return None if self.wikidata and is_address(self.wikidata) else self.wikidata


class WordingSettings(Settings):
    """Settings of the cleaning steps that are applied to each caption."""

    parentheses: bool = True
    hypernyms: Literal["replace", "append"] = "replace"  #: Or `append`
    #: Classes, as words or Wikidata ids. If unset, military equipment.
    domain: Texts = Field(default_factory=list)
    #: Which to replace, or `false`
    entities: Annotated[list[EntityKind], BeforeValidator(_kinds)] = ENTITY_KINDS
    spacy_model: Text = "en_core_web_sm"
    punctuation: bool = True
    accents: bool = True
    case: bool = True
    whitespace: bool = True


class CleanSettings(WordingSettings, LookupSettings):
    """The `clean` key of a corpus."""


class LeakSettings(Settings):
    """Settings of how a training picture is matched to a val or test picture."""

    by_id: bool = True
    by_hash: bool = True


class FilterSettings(ScorerSettings):
    """Settings of the filter for captions that do not fit their pictures."""

    threshold: Share = 0.7
    #: Of a pair under the threshold, which 0 drops
    weight: Annotated[float, Field(ge=0, lt=1)] = 0.0


class CorpusEntry(CorpusSettings):
    """An entry of `corpora`: where it comes from, and what is done to it before training."""

    source: Annotated[Texts, FILES]
    #: An entry of `sites`, beside `source` or in its place. Alone, its splits and sizes hold unless
    #: the corpus states its own.
    site: Text | None = None
    clean: Annotated[CleanSettings | None, BeforeValidator(switch)] = None  #: `true`, or a map
    filter: Annotated[FilterSettings | None, BeforeValidator(switch)] = None  #: `true`, or a map
    leaks: LeakSettings = LeakSettings()
    bias: bool = False  #: Report what its captions name most, and how models score on that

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
