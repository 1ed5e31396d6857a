"""Any supported source of captioned pictures, as a stream of records."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from cutline.core.addresses import masked
from cutline.core.errors import CutlineError
from cutline.corpus.artifact import ORIGIN, Corpus
from cutline.corpus.readers.caption_table import caption_table
from cutline.corpus.readers.files import File, Folder
from cutline.corpus.readers.finder import Finder
from cutline.corpus.readers.flickr import split_lists
from cutline.corpus.readers.formats import READERS, detect, split_of_file
from cutline.corpus.readers.page_text import ocr_file_among, scanned_pages_error
from cutline.corpus.readers.records import Picture, Problem, Record, log_once, split_of_folder
from cutline.corpus.readers.roots import Roots
from cutline.corpus.readers.sidecars import sidecar_records, unused_files
from cutline.corpus.readers.webdataset import failed_downloads
from cutline.corpus.settings import CorpusSettings
from cutline.corpus.shards import read_images
from cutline.corpus.uncaptioned import read_uncaptioned


def caption_records(settings: CorpusSettings) -> Iterator[Record]:
    roots = Roots(settings)
    for path in map(Path, settings.source):
        root, lone = roots.open(path)
        layout, files = (settings.format, [lone]) if lone else detect(root.unwrapped(), settings)
        if lone and layout == "auto":
            layout = next((n for n, own in READERS.items() if own.recognises(lone)), layout)
        elif lone and not (layout in READERS and READERS[layout].takes(lone)):
            raise CutlineError(f"{path}: is not of the format '{layout}'; leave format out")
        if not lone and settings.format == "auto":
            if layout == "folder" and (evidence := ocr_file_among(root.walk())):
                raise scanned_pages_error(path, evidence.path)
            log_once(f"{path}: reading it as the format '{layout}'; set format for another")
        if layout == "corpus":
            yield from _corpus_records(path, root.tag)
            continue
        if not files:
            if settings.images or settings.caption_column or settings.image_column:
                log_once(f"{path}: has no table, so images and the column settings are not used")
            yield from sidecar_records(root, settings)
        finder = roots.finder(root)
        read = READERS[layout].read if layout in READERS else caption_table
        for file in files:
            # A lone file called test.csv is more likely a trial than a test split.
            one_of_many = roots.several or len(files) > 1
            split = split_of_file(file) if one_of_many else split_of_folder(file.parent)
            yield from read(file, finder, split, settings)
        if files and not lone:
            yield from _unused_by(files, finder, root)
        if layout in ("folder", "webdataset") and not lone:
            yield from _download_failures(root.unwrapped())
    yield from roots.unused_images()


def _unused_by(tables: list[File], finder: Finder, root: Folder) -> Iterator[Record]:
    read = {*tables, *(names for file in tables for names, _ in split_lists(file.parent))}
    return unused_files(root, lambda file: file in read or finder.has_given(file))


def _download_failures(folder: Folder) -> Iterator[Record]:
    for file in folder.files():
        if file.suffix == ".parquet" and file.stem.isdecimal():
            yield from failed_downloads(file)


def _corpus_records(path: Path, tag: str) -> Iterator[Record]:
    if not path.is_dir():
        raise CutlineError(f"{path}: a corpus is read from its folder; unpack it")
    table = pl.DataFrame(Corpus.read(path).captions).with_row_index("number", 1)
    rows = table.rows_by_key("image_id", named=True)
    for stored in read_images(path):
        original = masked(stored.path or stored.image_id)
        picture = Picture(tag + stored.image_id, original, stored.image.__bytes__)
        if stored.image_id not in rows:
            yield Record(stored.image_id, picture, "", "train", {})
        for row in rows.pop(stored.image_id, ()):
            origin = {name: masked(row[name]) for name in (*ORIGIN, "original") if row[name]}
            where = f"captions.parquet:{row['number']}"
            yield Record(where, picture, row["text"], row["split"], origin)
    for stored, about in read_uncaptioned(path):
        picture = Picture(
            tag + stored.image_id, stored.path or stored.image_id, stored.image.__bytes__
        )
        origin = {name: about[name] for name in ORIGIN}
        yield Record(stored.image_id, picture, origin=origin, is_uncaptioned=True)
    for image_id, own in rows.items():
        for row in own:
            yield Record(f"captions.parquet:{row['number']}", Problem("missing image", image_id))
