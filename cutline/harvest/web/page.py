"""A parsed web page: its links, its date, and whether it only asks for a login."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urldefrag, urljoin

from dateutil.parser import isoparse
from lxml import etree, html

from cutline.harvest.figures import BadDocumentError
from cutline.harvest.web.addresses import is_login_address

MAX_PAGE_BYTES = 32 << 20
_LOGIN_TITLE = re.compile(r"(?i)(?:\w+ )?(?:log ?(?:in|on)|sign[ -]?in|subscribe)(?: \w+){0,3}\W*")
_WALL = re.compile(
    r"(?i)subscribers?[ -]only|for subscribers"
    r"|(?:subscribe|log ?in|sign in) to (?:continue|read|view|access)"
)
_DATES = (
    "//meta[@property='article:published_time' or @itemprop='datePublished']/@content",
    "//meta[@name='date' or @name='pubdate' or @name='DC.date' or @name='dcterms.date']/@content",
    "//time[not(ancestor::aside | ancestor::nav | ancestor::li)]/@datetime",
)


class WebPage:
    """A parsed HTML page."""

    def __init__(self, text: str, url: str | None = None) -> None:
        """Parse a page. If `url` is not given, the page's canonical address is used."""
        if len(text) > MAX_PAGE_BYTES:
            raise BadDocumentError("oversized page", f"over {MAX_PAGE_BYTES >> 20} MB")
        parser = html.HTMLParser(
            encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
        )
        try:
            self.root = html.document_fromstring(text.encode("utf-8", "replace"), parser)
        except etree.ParserError:
            raise BadDocumentError("unreadable page", "it is empty") from None
        if self.root.xpath("boolean(" + "/*" * 250 + ")"):
            raise BadDocumentError("unreadable page", "its elements nest 250 deep")
        self.linked_data = list(_linked_data(self.root))
        etree.strip_elements(self.root, "script", "style", "template", "svg", with_tail=False)
        stated = self.root.xpath(
            "//link[@rel='canonical']/@href | //meta[@property='og:url']/@content"
        )
        self.url = url or next((s.strip() for s in stated if re.match(r"\s*https?://", s)), "")
        self._base = self.url
        self._base = self.resolve(self._first("//base/@href")) or self.url

    def resolve(self, reference: str) -> str:
        """Return a reference's absolute address, or an empty string if it is malformed."""
        try:
            return urldefrag(urljoin(self._base, reference.strip())).url
        except ValueError:
            return ""

    def links(self) -> list[str]:
        paths = (
            "//a[not(contains(@rel, 'nofollow'))]/@href | //link[@rel='next']/@href"
            " | //frame/@src | //iframe/@src | //embed/@src | //object/@data"
        )
        if "nofollow" in self._first("//meta[@name='robots']/@content").lower():
            return []
        return list(dict.fromkeys(map(self.resolve, self.root.xpath(paths))))

    @cached_property
    def title(self) -> str:
        return " ".join(self.root.xpath("string(//h1)").split()) or self._first("//title/text()")

    @cached_property
    def date(self) -> str | None:
        """The day of publication, as YYYY-MM-DD."""
        stated = [item.get("datePublished") for item in self.linked_data]
        for value in (*stated, *map(self._first, _DATES)):
            with suppress(ValueError):
                return isoparse(str(value)[:10]).date().isoformat()
        return None

    def asks_for_login(self) -> bool:
        """Whether this is a login page. A form alone is not enough: many menus have one."""
        headings = [self.title, *re.split(r" [|:–—-] ", self._first("//title/text()"))]
        signs = [
            bool(self.root.xpath("//input[translate(@type, 'PASWORD', 'pasword')='password']")),
            any(map(_LOGIN_TITLE.fullmatch, headings)),
            is_login_address(self.url),
        ]
        is_bare = len(self._text) < 400 and not self.root.xpath("//img") and len(self.links()) < 3
        return sum(signs) + is_bare >= 2

    def is_empty(self) -> bool:
        """Whether the page has almost no text outside its menus, as when scripts would fill it."""
        menus = "nav header footer noscript a".split()
        content_path = f"//body//text()[not({' or '.join(f'ancestor::{tag}' for tag in menus)})]"
        return len("".join("".join(self.root.xpath(content_path)).split())) < 100

    @cached_property
    def authors(self) -> set[str]:
        """The authors' names as the page declares them, in lower case."""
        people = (person for item in self.linked_data for person in objects(item.get("author")))
        names = [
            *self.root.xpath("//meta[@name='author']/@content"),
            *(p.get("name") for p in people),
        ]
        return {" ".join(name.casefold().split()) for name in names if isinstance(name, str)} - {""}

    def is_for_subscribers(self) -> bool:
        stated = (str(item.get("isAccessibleForFree")).lower() for item in self.linked_data)
        return "false" in stated or bool(_WALL.search(self._text))

    @cached_property
    def _text(self) -> str:
        return " ".join(self.root.xpath("string(//body)").split())

    def _first(self, path: str) -> str:
        return str(next(iter(self.root.xpath(path)), "")).strip()


def _linked_data(root: html.HtmlElement) -> Iterator[dict[str, Any]]:
    """Yield the top-level objects of the page's JSON-LD."""
    for script in root.xpath("//script[@type='application/ld+json']/text()"):
        with suppress(ValueError, RecursionError):
            for item in objects(json.loads(script, strict=False)):
                yield from objects(item.get("@graph", item))


def objects(value: object) -> list[dict[str, Any]]:
    """Return the objects of a JSON-LD value, which may be one object or a list."""
    return [
        item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)
    ]
