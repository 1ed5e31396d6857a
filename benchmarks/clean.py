"""Score and time the cleaner on real defence captions.

    python benchmarks/clean.py DATA

DATA holds harvest/defence-captions.txt and wikidata/equipment.jsonl; docs/results.md describes
them. equipment_mentions.csv is model-labelled. Its lines are the first 50 that name equipment
when the file's distinct lines are shuffled by random.Random(0). It has one row for each mention,
with whether the table has that equipment or the type that it is a variant of.
"""

import csv
import re
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import spacy
from record import record, record_share

from cutline.cleaning.caption_rules import Cleaner
from cutline.cleaning.name_resolution import look_up
from cutline.cleaning.settings import CleanSettings
from cutline.cleaning.spelling import drop_parentheses

REPEATS = 10
Replacements = Callable[[str], Iterable[tuple[str, str]]]  # from a caption to (name, word)


def score(lines: list[str], replace: Replacements) -> tuple[int, int, int, int]:
    """Count right and all replacements, then recalled and all mentions in the table."""
    with Path(__file__).with_name("equipment_mentions.csv").open(encoding="utf-8") as file:
        labels = list(csv.DictReader(file))
    right = made = recalled = 0
    for number in {row["line"] for row in labels}:
        unmatched = [row for row in labels if row["line"] == number]
        for name, word in replace(lines[int(number) - 1]):
            made += 1
            row = next((row for row in unmatched if row["name"] in name), None)
            if row and word.endswith(row["kind"]):
                unmatched.remove(row)
                right += 1
                recalled += row["in_table"] == "yes"
    return right, made, recalled, sum(row["in_table"] == "yes" for row in labels)


def main(data: Path) -> None:
    lines = (data / "harvest/defence-captions.txt").read_text(encoding="utf-8").splitlines()
    settings = CleanSettings(wikidata=str(data / "wikidata/equipment.jsonl"))
    lookups = look_up(lines, settings, True, None)
    cleaner = Cleaner(settings, lookups)

    def ours(line: str) -> list[tuple[str, str]]:
        return [(c.name, c.word) for c in next(cleaner([line])).changes if c.kind == "hypernym"]

    def whole_labels(line: str) -> Iterable[tuple[str, str]]:
        """The baseline: a label of the table, word for word, becomes the class that it is given."""
        for item in lookups.items.values():
            for _ in re.findall(rf"\b{re.escape(item.label)}\b", drop_parentheses(line)):
                yield from ((item.label, kind.split()[0]) for kind in item.instance_of[:1])

    for label, replace in (("cutline", ours), ("whole_labels", whole_labels)):
        right, made, recalled, covered = score(lines, replace)
        record_share("mentions", label, "precision", right, made)
        record_share("mentions", label, "recall", recalled, covered)

    captions, start = lines * REPEATS, time.perf_counter()
    list(cleaner(captions))
    speed = len(captions) / (time.perf_counter() - start)
    plain, start = spacy.load(settings.spacy_model), time.perf_counter()
    list(plain.pipe(map(drop_parentheses, lines)))
    baseline = len(lines) / (time.perf_counter() - start)
    record("captions", "cutline", "rate", speed, n=len(captions))
    record("captions", "baseline", "rate", baseline, n=len(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
