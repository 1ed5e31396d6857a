"""Tell an article's pictures from the logos, adverts, avatars and teasers around it."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from lxml.html import HtmlElement

from cutline.harvest.web.image_sources import file_name, is_image_address, pixels
from cutline.harvest.web.markup import ASIDE, FURNITURE, names
from cutline.harvest.web.page import WebPage

_MIN_SIDE = 80  # pixels, as drawn
_NO_PHOTO = re.compile(r"(?:^|[-_.])(?:logo|avatar|favicon|gravatar|advert)s?(?:$|[-_.\d])")
_ORNAMENT = re.compile(r"(?:^|[-_.])(?:icon|sprite)s?(?:$|[-_.\d])")
_PICTURE_PAGE = re.compile(
    r"(?i)(?<![a-z-])(?:images?|img|photos?|pictures?|file|attachment)(?![a-z-])"
)
_OWN_CAPTION = (
    "ancestor::figure/figcaption[not(.//a) or text()[normalize-space()] or "
    "*[not(self::a)]] | ancestor::dl[1]/dd"
)


def is_aside(
    page: WebPage, element: HtmlElement, address: str, parts: Iterable[HtmlElement]
) -> bool:
    """Whether a picture is boilerplate rather than content.

    `parts` are the picture and its ancestors, up to but excluding the article.

    A caption that the markup ties to the picture outweighs the weaker signs.
    """
    is_figure = bool(element.xpath(_OWN_CAPTION))
    name = file_name(address)
    if _NO_PHOTO.search(name) or (not is_figure and (_ORNAMENT.search(name) or _is_small(element))):
        return True
    if not is_figure and " ".join(element.get("alt", "").casefold().split()) in page.authors:
        return True
    for part in parts:
        if "author" in part.get("rel", "").split():
            return True
        if re.search(r"\bhentry\b", words := names(part)):
            break  # a blog post, whose other classes name its author and tags
        if part.tag in ("nav", "footer") or ASIDE(words):
            return True
        if (part.tag == "a" and "attachment" not in part.get("rel", "")) and _leads_away(
            page, target := part.get("href", "")
        ):
            is_repeated = len(element.xpath("ancestor::figure//a[@href=$to]", to=target)) > 1
            if not is_figure or is_repeated or part.find(".//figcaption") is not None:
                return True
        if part.tag == "aside" and not (
            is_figure and re.search("image|photo|figure|inline", words)
        ):
            return True
        if FURNITURE(words) and not (is_figure and re.search("gallery|photo", words)):
            return True
    return False


def _is_small(element: HtmlElement) -> bool:
    """Whether a picture's stated size is too small.

    A lazily loaded one may state only its placeholder's size, or its shape.
    """
    sides = [pixels(element, side) for side in ("width", "height")]
    lazy = any("src" in name and name != "src" for name in element.attrib)
    stated = [side for side in sides if side is not None and side > 16 * lazy]
    is_strip = len(stated) == 2 and max(stated) > 4 * min(stated)
    return bool(stated) and (min(stated) if is_strip else max(stated)) < _MIN_SIDE


def _leads_away(page: WebPage, reference: str) -> bool:
    """Whether a link leads to another story, which makes its picture a teaser."""
    target = page.resolve(reference)
    if not reference or reference.startswith(("#", "javascript:")) or is_image_address(target):
        return False
    here, there = (urlsplit(url).path.rstrip("/") for url in (page.resolve(""), target))
    return not (here and f"{there}/".startswith(f"{here}/")) and not _PICTURE_PAGE.search(target)
