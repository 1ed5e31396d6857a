"""Class lists, and the label files of a flat ImageNet-style `val` folder."""

import io
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import scipy.io

from cutline.core.errors import CutlineError
from cutline.corpus.readers.columns import IMAGE, LABEL, NoSuchColumnError, Role
from cutline.corpus.readers.files import File, Folder, open_file
from cutline.corpus.readers.records import Problem
from cutline.corpus.readers.tables import DELIMITED, as_text, read_rows
from cutline.corpus.settings import LabelledSettings

_GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_VAL_LABEL_FILES = (
    "LOC_val_solution.csv",  # Kaggle
    "val/val_annotations.txt",  # Tiny ImageNet
    f"ILSVRC2012_devkit_t12/data/{_GROUND_TRUTH}",
    _GROUND_TRUTH,
)
_CLASS = Role("label", ("label|class|wnid|synset|id|classid", "name|classname"))
_NAME = Role("name", ("name|classname", "description|words"), required=False)


def class_names(settings: LabelledSettings) -> dict[str, str] | None:
    """Return the labels to keep, in order, each with its display name."""
    given = settings.classes
    if given is None or isinstance(given, dict):
        return given
    if isinstance(given, list):
        return {label: label for label in given}
    file, _ = open_file(Path(given))
    try:
        rows = read_rows(file, [_CLASS, _NAME], settings.model_copy(update={"sheet": None}))
        cells = [row["label"] + row["name"] for _, row in rows if not isinstance(row, Problem)]
    except NoSuchColumnError:
        if file.suffix not in DELIMITED:
            raise
        lines = filter(None, map(str.strip, file.text(settings.encoding).splitlines()))
        cells = [re.split(r"[\t,;]|(?<=^n\d{8}) ", line)[:2] for line in lines]
    if not cells:
        raise CutlineError(f"{file.path}: lists no class; fill it, or leave classes out")
    return {as_text(row[0]): as_text(row[-1]) or as_text(row[0]) for row in cells}


def val_label_files(root: Folder, settings: LabelledSettings) -> list[File]:
    """Return the file that labels a flat val folder, followed by any file that it needs."""
    label_files = filter(None, map(root.get, _VAL_LABEL_FILES))
    file = (
        open_file(Path(settings.val_labels))[0] if settings.val_labels else next(label_files, None)
    )
    if file is None:
        return []
    meta = file.parent.get("meta.mat") if file.name == _GROUND_TRUTH else None
    return [file, meta] if meta else [file]


def val_labels(root: Folder, settings: LabelledSettings) -> dict[str, str]:
    """Return the label of each picture in a flat val folder, by its lower-cased stem."""
    files = val_label_files(root, settings)
    if not files:
        return {}
    pairs = _devkit(*files) if files[0].name == _GROUND_TRUTH else _listed(files[0], settings)
    return {PurePosixPath(name).stem.casefold(): label for name, label in pairs}


def _listed(file: File, settings: LabelledSettings) -> Iterator[tuple[str, str]]:
    if file.suffix == ".txt":  # no header: name, label, and perhaps a box
        for cells in map(str.split, file.text(settings.encoding).splitlines()):
            if len(cells) > 1:
                yield cells[0], cells[1]
        return
    for _, row in read_rows(file, [IMAGE, LABEL.choose(settings.label_column)], settings):
        if not isinstance(row, Problem):
            label = re.sub(r"^(n\d{8}) .*", r"\1", as_text(row["label"][0]))  # Kaggle adds boxes
            yield as_text(row["image"][0]), label


def _devkit(truth: File, meta: File | None = None) -> Iterator[tuple[str, str]]:
    """Read the ImageNet devkit's labels.

    Line i labels picture i with the devkit's own class number, which is not the class's place in
    sorted order.
    """
    if meta is None:
        raise CutlineError(f"{truth.path}: needs the devkit's meta.mat beside it, for the wnids")
    try:
        with meta.open() as stream:
            synsets = scipy.io.loadmat(io.BytesIO(stream.read()), squeeze_me=True)["synsets"]
        wnids = {int(row["ILSVRC2012_ID"]): str(row["WNID"]) for row in synsets}
        labels = [wnids[int(number)] for number in truth.text().split()]
    except (KeyError, ValueError, OSError, scipy.io.matlab.MatReadError) as error:
        raise CutlineError(f"{truth.path}: does not fit {meta.path} ({error})") from None
    for index, label in enumerate(labels, 1):
        yield f"ILSVRC2012_val_{index:08d}", label
