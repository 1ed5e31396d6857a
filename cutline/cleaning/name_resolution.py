"""Resolve the names in captions to Wikidata items, through the API, a dump or a table."""

import logging
import time
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from cutline.cleaning.lookup_table import KIND, Lookups
from cutline.cleaning.names import names_in
from cutline.cleaning.settings import LookupSettings
from cutline.cleaning.spelling import drop_parentheses
from cutline.cleaning.wikidata_api import WikidataApi
from cutline.cleaning.wikidata_files import look_up_in_file
from cutline.core.errors import CutlineError, listing
from cutline.core.folders import MANIFEST, read_manifest, refuse_to_destroy
from cutline.core.progress import ProgressMeter

log = logging.getLogger(__name__)

_SAVE_SECONDS = 60


def look_up(
    captions: Iterable[str], settings: LookupSettings, parentheses: bool, cache: Path | None
) -> Lookups:
    """Find the names in the captions, and look each one up.

    The folder `cache` keeps the API's answers, even if the run fails midway. If `parentheses` is
    set, text in parentheses is dropped first.
    """
    assert settings.wikidata
    composed = (unicodedata.normalize("NFC", caption) for caption in captions)
    texts = map(drop_parentheses, composed) if parentheses else composed
    names = sorted({name for text in texts for name in names_in(text)})
    if settings.file:
        path = Path(settings.file)
        lookups = (
            _stored(path, names) if (path / MANIFEST).is_file() else look_up_in_file(path, names)
        )
        if cache:
            lookups.write(cache, path.name)
        return lookups
    return _from_api(settings.wikidata, settings.requests_per_second, names, cache)


def _from_api(url: str, rate: float | None, names: list[str], cache: Path | None) -> Lookups:
    lookups = Lookups()
    if cache:
        refuse_to_destroy(cache, KIND)
        if (cache / MANIFEST).exists() and read_manifest(cache, KIND)["source"] == url:
            lookups = Lookups.read(cache)
    if all(name in lookups.names for name in names) and not lookups.missing():
        return lookups.cut_to(names)
    cached = len(lookups.names.keys() & names)
    meter = ProgressMeter("name", len(names), cached)
    saved_at, counted = time.monotonic(), len(lookups.names)
    try:
        for _ in WikidataApi(url, rate).extend(lookups, names):
            meter.advance(len(lookups.names) - counted)
            counted = len(lookups.names)
            if cache and time.monotonic() - saved_at > _SAVE_SECONDS:
                saved_at = time.monotonic()
                lookups.write(cache, url)
    finally:
        if cache and lookups.names:
            lookups.write(cache, url)
    return lookups.cut_to(names)


def _stored(path: Path, names: list[str]) -> Lookups:
    lookups = Lookups.read(path)
    if unknown := [name for name in names if name not in lookups.names] or lookups.missing():
        raise CutlineError(
            f"{path}: is unfinished or was made for other captions, and lacks {listing(unknown, 3)}"
        )
    return lookups.cut_to(names)
