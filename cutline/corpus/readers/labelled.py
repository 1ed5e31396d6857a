"""Labelled pictures, from a folder for each class or from a table, as a stream of records."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cutline.core.errors import CutlineError
from cutline.corpus.readers.classes import class_names, val_labels
from cutline.corpus.readers.columns import LABEL
from cutline.corpus.readers.decoding import name_key
from cutline.corpus.readers.files import Folder, display_path
from cutline.corpus.readers.formats import split_of_file
from cutline.corpus.readers.records import (
    SPLIT_NAMES,
    Picture,
    Problem,
    Record,
    log_once,
    split_in_name,
    split_of_path,
)
from cutline.corpus.readers.roots import Roots
from cutline.corpus.readers.sidecars import unused_files
from cutline.corpus.readers.tables import pair_roles, read_rows, table_records
from cutline.corpus.settings import LabelledSettings


class ClassLabels:
    """Gives each class one label, whatever its letter case, and knows which are wanted."""

    def __init__(self, settings: LabelledSettings) -> None:
        self.listed = class_names(settings)
        self._labels = {_key(name): label for label, name in (self.listed or {}).items()}
        self._labels |= {_key(label): label for label in self.listed or ()}

    def label(self, text: str) -> str | None:
        """Return the canonical label for a text, or None if the class list leaves it out."""
        if self.listed is None:
            return self._labels.setdefault(_key(text), " ".join(text.split()))
        return self._labels.get(_key(text))


def _key(text: str) -> str:
    return " ".join(name_key(text).split())


def label_records(settings: LabelledSettings, classes: ClassLabels) -> Iterator[Record]:
    for record in _records(settings, classes):
        label = classes.label(record.text) if record.text else ""
        if label is None:
            yield Record(record.source, Problem("class not listed", record.text, fault=False))
        else:
            yield replace(record, text=label)


def split_folders(root: Folder) -> dict[Folder, str | None]:
    """Return the folders that hold the class folders, each with its split."""
    named = [folder for folder in root.folders() if folder.name.lower() in SPLIT_NAMES]
    # Beside other classes, a folder of pictures called train holds trains.
    if not named or (all(map(is_flat, named)) and len(named) < len(root.folders())):
        # Looser names, such as seg_train and seg_test, count only as a pair or more.
        named = [f for f in root.folders() if split_in_name(f.name) and not is_flat(f)]
        if len(named) < 2:
            return {root: None}
    return {folder: split_in_name(folder.name) for folder in named}


def is_flat(folder: Folder) -> bool:
    return [inner.name for inner in folder.folders()] in ([], ["images"])


def _records(settings: LabelledSettings, classes: ClassLabels) -> Iterator[Record]:
    roots = Roots(settings)
    for path in map(Path, settings.source):
        root, file = roots.open(path)
        if file is None:
            yield from _folder_records(root, settings, classes)
            continue
        label = LABEL.choose(settings.label_column)
        finder = roots.finder(root)
        rows = read_rows(file, pair_roles(label, settings, finder), settings)
        split = split_of_file(file) if roots.several else None
        yield from table_records(file, rows, label, finder, split)
    yield from roots.unused_images()


def class_root(root: Folder) -> Folder:
    """Step through wrapping folders, but not into a lone split or class."""
    inner = root.unwrapped()
    while inner.parent and (not inner.folders() or inner.name.lower() in SPLIT_NAMES):
        inner = inner.parent
    return inner


def _folder_records(
    root: Folder, settings: LabelledSettings, classes: ClassLabels
) -> Iterator[Record]:
    top = class_root(root)

    def records(
        folder: Folder, split: str | None, labels: str | dict[str, str]
    ) -> Iterator[Record]:
        for file in filter(lambda file: file.is_image, folder.walk()):
            picture = Picture.of(file)
            label = labels if isinstance(labels, str) else labels.get(file.stem.casefold(), "")
            yield Record(picture.path, picture, label, split)
        yield from unused_files(folder, lambda file: file.is_image)

    splits = split_folders(top)
    if top not in splits:
        for other in (folder for folder in top.folders() if folder not in splits):
            if any(file.is_image for file in other.walk()):
                yield Record(other.prefix, Problem("outside the split folders", fault=False))
    for folder, split in splits.items():
        split = split or split_of_path(root.tag + top.prefix)
        if not is_flat(folder):
            for file in filter(lambda file: file.is_image, folder.files()):
                yield Record(file.path, Problem("empty label", "it lies in no class folder"))
            for inner in folder.folders():
                if classes.label(inner.name) is None:
                    yield Record(inner.prefix, Problem("class not listed", inner.name, fault=False))
                else:
                    if not is_flat(inner):
                        log_once(f"{inner.prefix} is read as one class, including its subfolders")
                    yield from records(inner, split, inner.name)
        elif split == "test":  # ImageNet publishes no test labels
            yield Record(folder.prefix, Problem("split without labels", fault=False))
        elif split == "val" and (labels := val_labels(top, settings)):
            yield from records(folder, split, labels)
        else:
            fix = "set val_labels to its label file" if split == "val" else "give a table as source"
            raise CutlineError(
                f"{display_path(root.name)}/{folder.prefix}: has no class folders; {fix}"
            )
