"""Tell which format a folder holds, and which of its files carry the captions."""

import re
from collections.abc import Callable, Iterator

from cutline.artifacts.folder import MANIFEST
from cutline.config.data import CorpusSettings
from cutline.errors import CutlineError, listing
from cutline.sources.columns import CAPTION, NoSuchColumnError
from cutline.sources.files import File, Folder
from cutline.sources.loose import has_sidecars
from cutline.sources.records import log_once, split_in_name, split_of_folder
from cutline.sources.tables import TABLE_SUFFIXES, pair_roles, read_rows
from cutline.sources.webdataset import is_tar


def _near_top(folder: Folder, depth: int) -> Iterator[File]:
    yield from folder.files()
    for inner in folder.folders() if depth else ():
        if MANIFEST not in inner.contents:  # such as a corpus written there earlier
            yield from _near_top(inner, depth - 1)


def _named(pattern: str, depth: int) -> Callable[[Folder], list[File]]:
    matches = re.compile(pattern, re.IGNORECASE).fullmatch
    return lambda folder: [file for file in _near_top(folder, depth) if matches(file.name)]


# In the order in which they are tried.
LAYOUTS: dict[str, Callable[[Folder], list[File]]] = {
    "corpus": lambda f: _named(r"captions\.parquet", 0)(f) if _has_shards(f) else [],
    "imagefolder": _named(r"metadata\.(csv|jsonl|parquet)", 2),
    "webdataset": lambda folder: [file for file in _near_top(folder, 1) if is_tar(file.name)],
    "coco": _named(r"captions_(train|val|test)\w*\.json", 1),
    "karpathy": _named(r"dataset(_\w+)?\.json", 0),
    "flickr": _named(r".*\.token(\.txt)?(?<!\.lemma\.token\.txt)", 1),
    "visualgenome": _named(r"region_descriptions\.json", 0),
    "visualcomet": _named(r"(train|val|test)_annots\.json", 0),
}


def detect(folder: Folder, settings: CorpusSettings) -> tuple[str, list[File]]:
    """The format, and its caption files. The format `folder` has none."""
    wanted = settings.format
    if len(settings.source) > 1 and LAYOUTS["corpus"](folder):  # the format is the others'
        wanted = "corpus"
    for name, find in LAYOUTS.items():
        if wanted in ("auto", name) and (files := find(folder)):
            if name in ("coco", "karpathy", "flickr"):
                _require_one_set(files)
            return name, files
    if wanted == "folder":
        return "folder", []
    if wanted in ("auto", "table"):
        # Among loose pictures, text files are captions and Parquet is img2dataset's metadata.
        others = (".txt", ".json", ".parquet") if wanted == "auto" and has_sidecars(folder) else ()
        try:
            if files := _find_tables(folder, settings, others):
                return "table", files
        except NoSuchColumnError as error:
            if wanted == "table" or settings.caption_column or settings.image_column:
                raise
            log_once(f"passing over a table: {error}")
    if wanted != "auto":
        raise CutlineError(f"{folder.name}: holds no files of the format '{wanted}'")
    return "folder", []


def _find_tables(folder: Folder, settings: CorpusSettings, skip: tuple[str, ...]) -> list[File]:
    """The tables of pairs in a folder: one, one for each split, or Parquet shards.

    One that is named captions wins over those whose names say nothing of captions or splits.
    """
    roles = pair_roles(CAPTION.choose(settings.caption_column), settings)
    found, refusals = list[File](), []
    named = _named(r"captions\.\w+", 0)(folder)
    for file in sorted(_near_top(folder, 1), key=lambda file: file not in named):
        at_top = file.parent is folder and file.suffix in TABLE_SUFFIXES
        if not (at_top or file.suffix == ".parquet") or file.suffix in skip:
            continue
        if (
            found
            and found[0] in named
            and "caption" not in file.stem.casefold()
            and not split_of_file(file)
        ):
            log_once(f"passing over {file.path}, as there is a {found[0].path}")
            continue
        try:
            next(read_rows(file, roles, settings), None)
            found.append(file)
        except CutlineError as error:
            if file.suffix in (".txt", ".json"):  # these are often something else altogether
                continue
            if not isinstance(error, NoSuchColumnError):
                raise
            refusals.append(error)
    if refusals and not found:
        raise refusals[0]
    if any(file.suffix != ".parquet" for file in found):
        _require_one_set(found)
    return found


def split_of_file(file: File) -> str | None:
    """The split that a caption file's name or folder states."""
    return split_in_name(file.stem) or split_of_folder(file.parent)


def _has_shards(folder: Folder) -> bool:
    images = folder.contents.get("images")
    return isinstance(images, Folder) and any(f.suffix == ".parquet" for f in images.files())


def _require_one_set(files: list[File]) -> None:
    splits = [split_of_file(file) for file in files]
    if len(files) > 1 and (None in splits or len(set(splits)) < len(splits)):
        raise CutlineError(
            f"the source could be any of {listing(file.path for file in files)}; "
            "name the file, or the files, to read"
        )
