"""Read VCR's official files (Zellers et al.).

Only the fields named here are read. Those that give the label away, `*_match_iter`, `*_sources`
and `*_orig`, never reach the stored set.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from cutline.core.errors import CutlineError
from cutline.corpus.readers.files import File, printable
from cutline.corpus.readers.finder import Finder
from cutline.corpus.readers.records import Picture, Problem, Record, split_in_name
from cutline.corpus.readers.tables import as_text, json_lines, load_json
from cutline.vl.regions.boxes import as_fractions

CHOICES = 4


def is_vcr(file: File) -> bool:
    if file.suffix not in (".jsonl", ".ndjson"):
        return False
    with file.open() as stream:
        return bool(re.search(rb'"answer_choices"', stream.read(1 << 16).replace(b"\0", b"")))


def vcr_records(
    file: File, finder: Finder, split: str | None, encoding: str | None
) -> Iterator[Record]:
    @lru_cache(1)  # a picture's questions lie together
    def boxes_of(image: str, metadata: str) -> list[list[float]]:
        if not (metadata_file := finder.beside(image, metadata.rpartition("/")[2], file.parent)):
            raise CutlineError(f"{metadata} is not beside its picture")
        document = load_json(metadata_file, None)
        return list(as_fractions(document["boxes"], document["width"], document["height"]).tolist())

    for number, entry in json_lines(file, encoding):
        where = f"{file.path}:{number}"
        try:
            if not isinstance(entry, dict):
                raise TypeError("not a JSON object")
            picture = finder.find(entry["img_fn"], beside=file.parent)
            if not isinstance(picture, Picture):
                yield Record(where, picture)
                continue
            row = _row(entry, boxes_of(entry["img_fn"], entry["metadata_fn"]))
            row_split = split or split_in_name(row["id"])
            if row_split != "test" and None in (row["answer"], row["rationale"]):
                raise ValueError("it has no answer_label or no rationale_label")
            yield Record(
                where, picture, " ".join(w["word"] for w in row["question"]), row_split, row
            )
        except CutlineError as error:
            yield Record(where, Problem("missing boxes", str(error)))
        except KeyError as error:
            yield Record(where, Problem("malformed row", f"it lacks {error}"))
        except (TypeError, ValueError, AttributeError) as error:
            yield Record(where, Problem("malformed row", str(error)))


def _row(entry: dict[str, Any], boxes: list[list[float]]) -> dict[str, Any]:
    objects = [printable(as_text(name)) for name in entry["objects"]]
    if len(objects) != len(boxes):
        raise ValueError(f"it has {len(objects)} objects, and its picture {len(boxes)} boxes")
    row: dict[str, Any] = {
        "id": printable(as_text(entry["annot_id"])),
        "objects": objects,
        "boxes": boxes,
    }
    for name in ("answer", "rationale"):
        choices, label = entry[f"{name}_choices"], entry.get(f"{name}_label")
        if len(choices) != CHOICES or label not in (None, *range(CHOICES)):
            raise ValueError(f"it needs four {name}_choices, and a label from 0 to 3")
        row |= {f"{name}s": [_words(choice, objects) for choice in choices], name: label}
    return row | {"question": _words(entry["question"], objects)}


def _words(tokens: list[Any], objects: list[str]) -> list[dict[str, Any]]:
    """Expand VCR's tokens into words.

    A tag, which lists objects numbered from 0, becomes their names joined by "and".
    """
    if not isinstance(tokens, list):
        raise TypeError("its question and choices should be lists of words and tags")
    words: list[dict[str, Any]] = []
    for token in tokens:
        if not isinstance(token, list):
            words.append({"word": printable(as_text(token)), "object": 0})
            continue
        for place, index in enumerate(token):
            if index not in range(len(objects)):
                raise ValueError(f"its tag {index} is not one of its {len(objects)} objects")
            words += [{"word": "and", "object": 0}] * (place > 0)
            words.append({"word": objects[index], "object": index + 1})
    return words
