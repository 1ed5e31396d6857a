"""Stream plain text, with one sentence or paragraph per line, into passages."""

import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from cutline.core.errors import CutlineError
from cutline.core.folders import write_artifact
from cutline.core.parquet import RowWriter
from cutline.corpus.readers.files import files_in
from cutline.vl import texts
from cutline.vl.readers.settings import TextSettings

log = logging.getLogger(__name__)


def ingest_text(settings: TextSettings, out: Path) -> None:
    with write_artifact(out, texts.KIND) as (folder, facts):
        facts["passages"] = 0
        with closing(RowWriter(folder / texts.FILE, texts.TEXTS)) as rows:
            for text in passages(settings):
                rows.add({"text": text}, len(text))
                facts["passages"] += 1
    log.info("kept %s passages of text", f"{facts['passages']:,}")


def passages(settings: TextSettings) -> Iterator[str]:
    """Join lines into passages of up to `words` words, never across a blank line or a file."""
    has_text = False
    for file in files_in(settings.source, ".txt"):
        words: list[str] = []
        for line in file.stream_lines(settings.encoding):
            more = line.replace("\0", " ").split()
            if words and (not more or len(words) + len(more) > settings.words):
                yield " ".join(words)
                words = []
            words += more
            has_text = has_text or bool(more)
            whole = (len(words) - 1) // settings.words * settings.words if words else 0
            for start in range(0, whole, settings.words):  # a line longer than a passage
                yield " ".join(words[start : start + settings.words])
            del words[:whole]
        if words:
            yield " ".join(words)
    if not has_text:
        raise CutlineError(f"{', '.join(settings.source)}: holds no text; give .txt files")
