"""Look up the names in some captions, wherever the settings say."""

import logging
import time
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from cutline.cleaning.lookups import KIND, Lookups
from cutline.cleaning.names import names_in
from cutline.cleaning.settings import LookupSettings
from cutline.cleaning.spelling import drop_parentheses
from cutline.cleaning.wikidata_api import WikidataApi
from cutline.cleaning.wikidata_files import look_up_in_file
from cutline.core.errors import CutlineError, listing
from cutline.core.folders import MANIFEST, read_manifest, refuse_to_destroy

log = logging.getLogger(__name__)

_SAVE_SECONDS = 60


def look_up(
    captions: Iterable[str], settings: LookupSettings, parentheses: bool, cache: Path | None
) -> Lookups:
    """`cache` keeps the API's answers, even if it fails midway. `parentheses` drops those first."""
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
    saved_at = time.monotonic()
    try:
        for _ in WikidataApi(url, rate).extend(lookups, names):
            if time.monotonic() - saved_at > _SAVE_SECONDS:
                log.info("looked up %d of %d names", len(lookups.names.keys() & names), len(names))
                saved_at = time.monotonic()
                if cache:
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
