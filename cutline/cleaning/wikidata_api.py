"""Look names up through Wikidata's API. A failure is an error, and never "no match"."""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import requests

from cutline.cleaning.lookup_table import Item, Lookups
from cutline.cleaning.names import key, keys_of
from cutline.cleaning.wikidata import LANGUAGES, parse_item
from cutline.core.errors import CutlineError
from cutline.core.http import contact, retry_after, user_agent

log = logging.getLogger(__name__)

BATCH = 50  # the most ids that the API takes
HITS = 20
ATTEMPTS = 5
LONGEST_WAIT = 300.0
LONGEST_LAG = 1800
_TRANSIENT_ERRORS = ("maxlag", "ratelimited", "readonly", "internal_api_error")


class WikidataApi:
    """A rate-limited client of Wikidata's API, which retries transient failures."""

    def __init__(self, url: str, requests_per_second: float | None) -> None:
        parts = urlsplit(url)
        is_public = f".{parts.hostname}".endswith(".wikidata.org")
        if is_public and not contact():
            raise CutlineError(
                "Wikidata asks who is calling; set CUTLINE_CONTACT to an email address"
            )
        self._url = url if parts.path.strip("/") else f"{url.rstrip('/')}/w/api.php"
        self._gap = 1 / (requests_per_second or (3 if is_public else 50))
        self._next = 0.0
        self._session = requests.Session()
        self._session.headers["User-Agent"] = user_agent()

    def extend(self, lookups: Lookups, names: Sequence[str]) -> Iterator[None]:
        """Add what `lookups` lacks, yielding after each request. A failure leaves it valid."""
        unknown = [name for name in names if name not in lookups.names]
        if unknown:
            log.info("looking up %d names at %s", len(unknown), self._url)
        try:
            for name in unknown:
                lookups.names[name] = self._search(name)
                yield
            while missing := lookups.missing():
                for start in range(0, len(missing), BATCH):
                    lookups.items |= self._items(missing[start : start + BATCH])
                    yield
        except (KeyError, TypeError, AttributeError):
            raise CutlineError(
                f"{self._url}: its reply is not in the form of Wikidata's API"
            ) from None

    def _search(self, name: str) -> list[str]:
        """Return the ids of the items with this name.

        The API matches prefixes, so most of its hits must be filtered out.
        """
        hits = self._get(
            action="wbsearchentities",
            search=name,
            language="en",
            uselang="en",
            type="item",
            limit=HITS,
        )["search"]
        return list(dict.fromkeys(hit["id"] for hit in hits if _has_name(hit, key(name))))

    def _items(self, ids: Sequence[str]) -> dict[str, Item]:
        """Fetch items by id. A deleted item is stored empty, so that it is not requested again."""
        try:
            documents = self._get(
                action="wbgetentities",
                ids="|".join(ids),
                props="labels|aliases|descriptions|claims|sitelinks",
                languages="|".join(LANGUAGES),
            )["entities"]
        except _NoSuchItemError:  # it fails the whole batch, and does not always say which
            if len(ids) == 1:
                return {ids[0]: Item(ids[0])}
            return self._items(ids[: len(ids) // 2]) | self._items(ids[len(ids) // 2 :])
        merged = {d["redirects"]["from"]: d for d in documents.values() if "redirects" in d}
        if len(ids) == 1 and len(documents) == 1:
            merged[ids[0]] = next(iter(documents.values()))
        by_id = merged | documents
        alone = {i: self._items([i])[i] for i in ids if i not in by_id and len(ids) > 1}
        return {i: alone.get(i) or parse_item(by_id.get(i, {}), i) for i in ids}

    def _get(self, **query: str | int) -> dict[str, Any]:
        attempt, lagged = 0, 0.0
        while attempt < ATTEMPTS:
            time.sleep(max(0.0, self._next - time.monotonic()))
            self._next = time.monotonic() + self._gap
            reply, why, requested_wait = self._try(query | {"format": "json", "maxlag": 5})
            if reply is not None:
                return reply
            wait = 0.5 * 2**attempt if requested_wait is None else requested_wait
            if (
                why == "maxlag"
            ):  # the servers' lag lasts minutes, though each reply asks for seconds
                wait = min(max(wait, lagged / 4, 0.1), 60)
                if lagged < 30 <= lagged + wait:
                    log.info("Wikidata is lagging; waiting up to %d minutes", LONGEST_LAG // 60)
                lagged += wait
            else:
                attempt += 1
            if wait > LONGEST_WAIT or lagged > LONGEST_LAG:
                break
            self._next = time.monotonic() + max(wait, self._gap)
        raise CutlineError(f"{self._url}: Wikidata cannot be reached ({why}); try again later")

    def _try(self, query: dict[str, str | int]) -> tuple[dict[str, Any] | None, str, float | None]:
        """Send one request.

        Return the reply or, after a transient failure, its cause and the wait that the server asked
        for.
        """
        try:
            response = self._session.get(self._url, params=query, timeout=60)
        except requests.RequestException as error:
            return (
                None,
                "timed out" if isinstance(error, requests.Timeout) else "no connection",
                None,
            )
        requested_wait, status = (
            retry_after(response.headers.get("Retry-After", "")),
            response.status_code,
        )
        if status == 429 or status >= 500:
            return None, f"HTTP {status}", requested_wait
        if status != 200:
            raise CutlineError(f"{self._url}: HTTP {status}; Wikidata's API ends in /w/api.php")
        try:
            reply = response.json()
        except ValueError:
            return (
                None,
                "the reply is not JSON; the API's address ends in /w/api.php",
                requested_wait,
            )
        if "error" not in reply:
            return reply, "", None
        code = str(reply["error"].get("code"))
        if code.startswith(_TRANSIENT_ERRORS):
            return (
                None,
                code,
                requested_wait if requested_wait is not None else reply["error"].get("lag"),
            )
        if code == "no-such-entity" and "ids" in query:
            raise _NoSuchItemError
        raise CutlineError(f"{self._url}: Wikidata refused a request: {code:.100}")


class _NoSuchItemError(Exception):
    """A requested item does not exist."""

    pass


def _has_name(hit: dict[str, Any], wanted: str) -> bool:
    shown = hit.get("display", {}).get("label", {}).get("value")
    names = (hit.get("label"), shown, hit.get("match", {}).get("text"), *hit.get("aliases", ()))
    return any(wanted in keys_of(name) for name in names if name)
