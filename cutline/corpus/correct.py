"""Apply corrections to a source's records."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from cutline.core.errors import listing
from cutline.core.stage import CORRECTIONS
from cutline.corpus.corrections import Correction
from cutline.corpus.readers.records import Picture, Problem, Record

log = logging.getLogger(__name__)


def corrected(
    records: Callable[[], Iterable[Record]], corrections: Mapping[str, Correction]
) -> Iterator[Record]:
    """`records` are passed over twice."""
    ids = {r.picture.image_id for r in records() if isinstance(r.picture, Picture)}
    found = {now: corrections[then] for then, now in _ids_now(corrections, ids).items()}
    done: set[str] = set()
    for record in records():
        picture = record.picture
        if not isinstance(picture, Picture) or not (own := found.get(picture.image_id)):
            yield record
        elif own.left_out:
            yield Record(record.source, Problem("left out by hand", picture.path, fault=False))
        elif picture.image_id not in done:
            done.add(picture.image_id)
            for text in own.captions:
                yield replace(record, text=text, is_uncaptioned=False)


def _ids_now(corrections: Mapping[str, Correction], ids: set[str]) -> dict[str, str]:
    """When a corpus gains a second source, each id gains its source's name in front."""
    tails = {name: name.partition("/")[2] for name in ids}
    counts = Counter(tails.values())
    wanted = {name for name, each in corrections.items() if each.left_out or each.captions}
    moved = {tail: name for name, tail in tails.items() if tail in wanted and counts[tail] == 1}
    found = {tail: name for tail, name in moved.items() if name not in wanted}
    found |= {name: name for name in wanted & ids}
    if lost := sorted(wanted - set(found)):
        log.warning("%s corrects pictures that are not there: %s", CORRECTIONS, listing(lost))
    return found
