"""The entry points of cleaning, for a list of captions and for a whole corpus."""

import logging
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cutline.cleaning.caption_rules import Cleaner
from cutline.cleaning.cleaned_artifact import KIND, REPLACEMENTS
from cutline.cleaning.lookup_table import Lookups
from cutline.cleaning.name_resolution import look_up
from cutline.cleaning.settings import CleanSettings, WordingSettings
from cutline.core.errors import CutlineError
from cutline.core.folders import write_artifact
from cutline.core.parquet import write_rows
from cutline.core.settings import validate
from cutline.corpus.artifact import CAPTIONS, REJECTS, Corpus
from cutline.corpus.collect import MAX_TEXT_LENGTH

log = logging.getLogger(__name__)

_EMPTIED = "empty after cleaning"


def clean(
    captions: str | Iterable[str],
    *,
    lookups: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> list[str]:
    """Clean captions as Kern did, and return one text for each.

    Args:
        lookups: A folder in which Wikidata's answers are kept for later calls.
        **settings: Any key of a corpus's `clean` in params.yaml. Names become their hypernyms
            only if `wikidata` gives the address of an API, a dump, or a table.
    """
    chosen = validate(CleanSettings, settings)
    texts = [captions] if isinstance(captions, str) else list(captions)
    for number, text in enumerate(texts, 1):
        if len(text) > MAX_TEXT_LENGTH:
            raise CutlineError(f"caption {number}: is over {MAX_TEXT_LENGTH:,} characters")
    if lookups and not chosen.wikidata:
        raise CutlineError("lookups: this caches Wikidata's answers, so set wikidata too")
    cache = Path(lookups) if lookups else None
    known = look_up(texts, chosen, chosen.parentheses, cache) if chosen.wikidata else None
    return [each.text for each in Cleaner(chosen, known)(texts)]


def clean_corpus(
    corpus: Corpus, settings: WordingSettings, lookups: Lookups | None, out: Path
) -> None:
    """Write the captions, each beside its original, and a count of what was replaced."""
    table = corpus.captions
    texts = pc.value_counts(table["text"].cast(pa.large_string()))
    originals, repeats = (texts.field(name).to_pylist() for name in ("values", "counts"))
    cleaned, changes = [], Counter[tuple[str, ...]]()
    for result, count in zip(Cleaner(settings, lookups)(originals), repeats, strict=True):
        cleaned.append(result.text if result.text.strip() else "")
        for change in result.changes:
            changes[astuple(change)] += count
    places = pc.index_in(table["text"].cast(pa.large_string()), texts.field("values"))
    columns = {
        "text": pa.chunked_array([pa.array(cleaned, pa.large_string())])
        .take(places)
        .cast(pa.string()),
        "original": pc.coalesce(table["original"], table["text"]),
    }
    table = pa.table([columns.get(name, table[name]) for name in CAPTIONS.names], schema=CAPTIONS)
    emptied = table.filter(pc.field("text") == "").to_pylist()
    if len(emptied) == len(table):
        raise CutlineError("every caption is empty after cleaning; set parentheses: false")
    vocabulary = {"before": _vocabulary(originals), "after": _vocabulary(cleaned)}
    with write_artifact(out, KIND) as (folder, facts):
        pq.write_table(table.filter(pc.field("text") != ""), folder / "captions.parquet")
        rejects = [
            {"source": r["id"], "reason": _EMPTIED, "detail": r["original"]} for r in emptied
        ]
        write_rows(folder / "rejects.parquet", REJECTS, rejects)
        rows = [
            dict(zip(REPLACEMENTS.names, (*c, n), strict=True)) for c, n in changes.most_common()
        ]
        write_rows(folder / "replacements.parquet", REPLACEMENTS, rows)
        facts.update(vocabulary=vocabulary, left_out={_EMPTIED: len(emptied)})
    log.info(
        "cleaning made %d replacements, and took the vocabulary from %d words to %d",
        changes.total(),
        *vocabulary.values(),
    )
    if emptied:
        log.info("%d captions were empty after cleaning, so they were dropped", len(emptied))


def _vocabulary(texts: Iterable[str]) -> int:
    return len({word for text in texts for word in text.split()})
