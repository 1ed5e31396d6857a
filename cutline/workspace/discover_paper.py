"""Find the paper profile's data sets under `input`, by the names that they are published with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cutline.workspace.discover import survey

_ALSO = {
    "cc3m": ("conceptual_captions", "conceptual-captions", "conceptual"),
    "sbu": ("sbucaptions", "sbu_captions", "sbu-captions"),
    "bookcorpus": ("bookscorpus", "books", "books_large_p1.txt"),
    "flickr30k-images": ("flickr30k_images",),
}
# Many data sets have a train.jsonl. VCR's are those under a folder with vcr in its name.
_VCR_FILES = ("train.jsonl", "val.jsonl", "test.jsonl")


def locate_paper_data(params: Any) -> None:
    """Correct each path that is absent, if its file or folder, or a zip of that, lies elsewhere."""
    paths = survey()[1:]
    for section in ("corpora", "texts", "questions", "sequences", "events"):
        for entry in params[section].values():
            for key in {"source", "images"} & set(entry):
                given = [entry[key]] if isinstance(entry[key], str) else entry[key]
                found = [_find(Path(path), paths) for path in given]
                # Only a submission needs a test split.
                kept = [p for p in found if p.exists() or not _is_test(p)]
                entry[key] = [path.as_posix() for path in kept]


def _find(wanted: Path, paths: Sequence[Path]) -> Path:
    if wanted.exists():
        return wanted
    spellings = [wanted.name.lower(), *_ALSO.get(wanted.name, ())]
    for name in (*spellings, *(f"{each}.zip" for each in spellings)):
        for path in paths:
            if path.name.lower() == name and (name not in _VCR_FILES or "vcr" in str(path).lower()):
                return path
    return wanted


def _is_test(path: Path) -> bool:
    return path.stem == "test" or "test2015" in path.name
