"""Any supported source of captioned pictures, as a stream of records."""

from collections.abc import Iterator
from pathlib import Path

from cutline.artifacts.corpus import ORIGIN, Corpus
from cutline.artifacts.images import read_images
from cutline.config.data import CorpusSettings
from cutline.errors import CutlineError
from cutline.sources import public
from cutline.sources.columns import CAPTION
from cutline.sources.files import File, Folder
from cutline.sources.finder import Finder
from cutline.sources.genome import description_records, is_genome
from cutline.sources.layouts import detect, split_of_file
from cutline.sources.loose import loose_records, unused_files
from cutline.sources.masking import masked
from cutline.sources.records import Picture, Problem, Record, log_once, split_of_folder
from cutline.sources.roots import Roots
from cutline.sources.tables import load_json, object_rows, pair_roles, read_rows, table_records
from cutline.sources.visualcomet import event_records, is_visualcomet
from cutline.sources.webdataset import failed_downloads, is_tar, tar_records

_IN_JSON = ("coco", "karpathy", "visualgenome", "visualcomet")


def caption_records(settings: CorpusSettings) -> Iterator[Record]:
    roots = Roots(settings)
    for path in map(Path, settings.source):
        root, lone = roots.open(path)
        layout, files = (settings.format, [lone]) if lone else detect(root.unwrapped(), settings)
        if lone and layout not in _file_formats(lone):
            raise CutlineError(f"{path}: is not of the format '{layout}'; leave format out")
        if not lone and settings.format == "auto":
            log_once(f"{path}: reading it as the format '{layout}'; set format for another")
        if layout == "corpus":
            yield from _corpus_records(path, root.tag)
            continue
        if not files:
            if settings.images or settings.caption_column or settings.image_column:
                log_once(f"{path}: has no table, so images and the column settings are not used")
            yield from loose_records(root, settings)
        finder = roots.finder(root)
        for file in files:
            # A lone file called test.csv is more likely a trial than a test split.
            one_of_many = roots.several or len(files) > 1
            split = split_of_file(file) if one_of_many else split_of_folder(file.parent)
            yield from _file_records(file, layout, finder, split, settings)
        if files and not lone:
            yield from _unused_by(files, finder, root)
        if layout in ("folder", "webdataset") and not lone:
            yield from _download_failures(root.unwrapped())
    yield from roots.unused_images()


def _unused_by(tables: list[File], finder: Finder, root: Folder) -> Iterator[Record]:
    read = {*tables, *(names for file in tables for names, _ in public.split_lists(file.parent))}
    return unused_files(root, lambda file: file in read or finder.has_given(file))


def _file_formats(file: File) -> tuple[str, ...]:
    if is_tar(file.name):
        return "auto", "webdataset"
    others = _IN_JSON if file.suffix == ".json" else ("flickr", "imagefolder")
    return "auto", "table", *others


def _file_records(
    file: File, layout: str, finder: Finder, split: str | None, settings: CorpusSettings
) -> Iterator[Record]:
    if is_tar(file.name):
        return tar_records(file, split, settings.encoding)
    if layout == "flickr" or (layout == "auto" and public.is_token_file(file)):
        return public.flickr_records(file, finder, settings.encoding)
    caption = CAPTION.choose(settings.caption_column)
    roles = pair_roles(caption, settings, finder)
    if file.suffix != ".json":
        return table_records(file, read_rows(file, roles, settings), caption, finder, split)
    document = load_json(file, settings.encoding)
    if layout != "table" and not settings.caption_column:
        if is_genome(document, "regions"):
            return description_records(file, document, finder)
        if is_visualcomet(document):
            return event_records(file, document, finder, split, ["now"])
    if isinstance(document, list):
        rows = object_rows(file, enumerate(document, 1), roles)
        return table_records(file, rows, caption, finder, split)
    return public.json_records(file, document, finder)


def _download_failures(folder: Folder) -> Iterator[Record]:
    for file in folder.files():
        if file.suffix == ".parquet" and file.stem.isdecimal():
            yield from failed_downloads(file)


def _corpus_records(path: Path, tag: str) -> Iterator[Record]:
    if not path.is_dir():
        raise CutlineError(f"{path}: a corpus is read from its folder; unpack it")
    rows: dict[str, list[tuple[str, str, str, dict[str, str]]]] = {}
    for number, row in enumerate(Corpus.read(path).captions.to_pylist(), 1):
        origin = {name: masked(row[name]) for name in (*ORIGIN, "original") if row[name]}
        entry = (f"captions.parquet:{number}", row["text"], row["split"], origin)
        rows.setdefault(row["image_id"], []).append(entry)
    for stored in read_images(path):
        original = masked(stored.path or stored.image_id)
        picture = Picture(tag + stored.image_id, original, stored.image.__bytes__)
        own = rows.pop(stored.image_id, [(stored.image_id, "", "train", {})])
        for where, text, split, origin in own:
            yield Record(where, picture, text, split, origin)
    for image_id, entries in rows.items():
        for where, *_ in entries:
            yield Record(where, Problem("missing image", image_id))
