"""Captioned pictures that a page declares in JSON-LD (schema.org's ImageObject)."""

import html
import re
from collections.abc import Iterator
from typing import Any

from cutline.harvest.credits import has_words, plain_text, split_credit, tidy_credit
from cutline.harvest.figures import WebPicture
from cutline.harvest.web.image_sources import is_usable
from cutline.harvest.web.page import WebPage, objects

_CONTENT = re.compile("Article|Posting|WebPage|Gallery|Report|Photograph|CollectionPage")
_PARTS = ("image", "associatedMedia", "primaryImageOfPage", "hasPart", "mainEntity")


def declared_pictures(page: WebPage) -> Iterator[WebPicture]:
    """Yield the article's or gallery's pictures, but not logos or authors' portraits."""
    by_id = {str(item["@id"]): item for item in page.linked_data if "@id" in item}
    headlines = {page.title, *(_text(item.get("headline")) for item in page.linked_data)}
    waiting = [item for item in page.linked_data if _is_content(item) or _stands_alone(item)]
    seen: set[int] = set()
    for item in waiting:
        item = by_id.get(str(item.get("@id")), item) if len(item) == 1 else item
        if id(item) in seen:
            continue
        seen.add(id(item))
        if _is_content(item):
            waiting += [part for key in _PARTS for part in objects(item.get(key))]
            continue
        address = item.get("contentUrl") or item.get("url")
        caption, credit = split_credit(_text(item.get("caption")))
        is_image = "Image" in str(item.get("@type", "Image"))
        is_captioned = has_words(caption) and caption not in headlines
        if is_image and is_captioned and isinstance(address, str) and is_usable(address):
            keys = ("creditText", "author", "creator", "copyrightHolder")
            stated = next(filter(None, (_text(item.get(key)) for key in keys)), "")
            yield WebPicture((address,), caption, credit or tidy_credit(stated))


def _is_content(item: dict[str, Any]) -> bool:
    return bool(_CONTENT.search(str(item.get("@type"))))


def _stands_alone(item: dict[str, Any]) -> bool:
    """Whether an ImageObject is independent. One with a fragment id belongs to its referrer."""
    return item.get("@type") == "ImageObject" and "#" not in str(item.get("@id", ""))


def _text(value: object) -> str:
    value = next((each.get("name") for each in objects(value)), value)
    return (
        plain_text(re.sub("<[^<>]*>", " ", html.unescape(value))) if isinstance(value, str) else ""
    )
