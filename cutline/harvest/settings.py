"""Settings of a crawl."""

import re
from typing import Annotated, Self

from cssselect import SelectorError
from lxml import etree
from lxml.cssselect import CSSSelector
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from cutline.core.addresses import check_address, is_address
from cutline.core.settings import (
    FILES,
    Count,
    NonNegative,
    Positive,
    Settings,
    Share,
    Text,
    Texts,
    as_list,
)
from cutline.corpus.settings import StoreSettings


def _selector(text: str) -> str:
    try:
        CSSSelector(text, translator="html")(etree.fromstring("<html><a/></html>"))
    except (SelectorError, etree.XPathError) as error:
        raise ValueError(f"'{text}' is not a CSS selector of elements: {error}") from None
    return text


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"'{text}' is not a regular expression: {error}") from None
    return text


def _split_languages(names: list[str]) -> list[str]:
    """Split language codes, which Tesseract joins with a plus sign, as in ell+rus."""
    return list(dict.fromkeys(re.findall(r"[^+,\s]+", " ".join(names))))


Languages = Annotated[Texts, AfterValidator(_split_languages)]
Selector = Annotated[Text, AfterValidator(_selector)]
Patterns = Annotated[list[Annotated[Text, AfterValidator(_pattern)]], BeforeValidator(as_list)]


class Selectors(Settings):
    """A site's own CSS selectors, in place of the general rules."""

    figure: Selector | None = None
    image: Selector | None = None
    caption: Selector | None = None
    credit: Selector | None = None
    exclude: Selector | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.image and not self.figure:
            raise ValueError("image is sought inside figure, so set figure too")
        if self.credit and not self.caption:
            raise ValueError("credit is sought beside caption, so set caption too")
        return self


class SiteSettings(StoreSettings):
    """An entry of `sites`. Its sources are addresses, saved pages, PDFs or lists of addresses."""

    #: A folder to serve on loopback in the site's place
    serve: Annotated[Text | None, FILES] = None
    hosts: Texts = Field(default_factory=list)  #: Further hosts whose pages belong to the site
    max_depth: Annotated[int, Field(ge=0)] = 3  #: Links from a start page
    max_pages: Count = 1000
    #: Regular expressions. A link needs one of these, and none of `ignore`.
    follow: Patterns = Field(default_factory=list)
    ignore: Patterns = Field(default_factory=list)
    pdfs: bool = True  #: Read linked PDFs
    render: bool = False  #: Run the pages' scripts in Chromium
    selectors: Selectors = Selectors()
    #: Further languages of scans, for Tesseract to read, such as `ell` or `rus`
    ocr_languages: Languages = Field(default_factory=list)
    caption_column: Texts = Field(default_factory=list)
    max_reject_share: Share = 1.0
    delay: NonNegative | None = None  #: Seconds between requests to a host, 1 if unset
    concurrency: Annotated[int, Field(ge=1, le=64)] = 1
    timeout: Positive = 60.0  #: Seconds for a whole download
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    max_image_mb: Positive = 32.0
    max_pdf_mb: Positive = 256.0

    @field_validator("source")
    @classmethod
    def _web_addresses(cls, sources: list[str]) -> list[str]:
        return [check_address(source) if is_address(source) else source for source in sources]

    @field_validator("hosts")
    @classmethod
    def _bare_hosts(cls, hosts: list[str]) -> list[str]:
        for host in hosts:
            if not re.fullmatch(r"[\w.-]+(:\d+)?", host):
                raise ValueError("each is a bare name such as files.example.org, with no https://")
        return [host.lower() for host in hosts]

    @model_validator(mode="after")
    def _serves_plain_http(self) -> Self:
        if self.serve and not all(source.startswith("http://") for source in self.source):
            raise ValueError("with serve, each source is an address that starts with http://")
        return self

    @property
    def addresses(self) -> list[str]:
        return [source for source in self.source if is_address(source)]

    @property
    def files(self) -> list[str]:
        return [source for source in self.source if not is_address(source)]
