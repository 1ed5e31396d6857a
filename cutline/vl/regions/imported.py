"""Import precomputed region features: bottom-up attention's TSV, and UNITER's npz."""

import base64
from collections.abc import Iterator, Sequence

import numpy as np

from cutline.core.errors import CutlineError
from cutline.corpus.readers.files import READ_ERRORS, File, files_in
from cutline.vl.regions.artifact import WHOLE, PictureRegions
from cutline.vl.regions.boxes import ImageIdLookup, as_fractions
from cutline.vl.regions.settings import SelectionSettings

_SUFFIXES = (".npz", ".tsv")


def most_confident(confidence: np.ndarray, settings: SelectionSettings) -> np.ndarray:
    """Return the rows above the threshold, best first, within the limits on their number."""
    count = np.clip(
        (confidence > settings.threshold).sum(), settings.min_regions, settings.max_regions
    )
    return np.argsort(-confidence, kind="stable")[:count]


def has_classes(paths: Sequence[str]) -> bool:
    """Tell whether the files hold class scores, judging by the first of them."""
    file = next(files_in(paths, *_SUFFIXES), None)
    if file is None:
        raise CutlineError(f"{', '.join(paths)}: holds no .npz or .tsv file")
    return file.suffix == ".npz" and bool(_npz(file, SelectionSettings()).classes.shape[1])


def imported_regions(
    paths: Sequence[str], names: ImageIdLookup, settings: SelectionSettings
) -> Iterator[tuple[str, PictureRegions]]:
    """Yield the regions of each picture of the set that the files cover.

    The whole picture's feature is the mean of its regions' features.
    """
    for file in files_in(paths, *_SUFFIXES):
        if file.suffix != ".npz":
            yield from _tsv(file, names, settings.max_regions)
        elif image_id := names.find(file.path):
            yield image_id, _npz(file, settings)


def _with_whole(boxes: np.ndarray, features: np.ndarray, classes: np.ndarray) -> PictureRegions:
    whole = features.sum(0, np.float32, keepdims=True) / max(1, len(features))
    return PictureRegions(
        np.concatenate([WHOLE, boxes]),
        np.concatenate([whole, features]),
        np.pad(classes, [(1, 0), (0, 0)]),
    )


def _npz(file: File, settings: SelectionSettings) -> PictureRegions:
    try:
        with file.open() as stream, np.load(stream, allow_pickle=False) as arrays:
            features, boxes = arrays["features"], arrays["norm_bb"]
            classes = arrays.get("soft_labels", np.zeros((len(features), 0)))
            confidence = arrays.get("conf", np.ones(len(features))).astype(np.float32).ravel()
        if {features.ndim, classes.ndim} != {2} or len(
            {*map(len, (features, boxes, classes, confidence))}
        ) > 1:
            raise ValueError("its arrays do not have one row a box")
        kept = most_confident(confidence, settings)
        return _with_whole(as_fractions(boxes[kept], 1, 1), features[kept], classes[kept])
    except (*READ_ERRORS, KeyError, TypeError, ValueError, IndexError) as error:
        raise CutlineError(
            f"{file.path}: is not UNITER's npz, with features and norm_bb ({error})"
        ) from None


def _tsv(file: File, names: ImageIdLookup, limit: int) -> Iterator[tuple[str, PictureRegions]]:
    for number, line in enumerate(file.stream_lines(None), 1):
        cells = [cell.strip().strip('"') for cell in line.strip().split("\t")]
        if cells[0].lower() in ("", "image_id"):
            continue
        try:
            name, width, height, count, *arrays = cells
            if len(arrays) != 2:
                raise ValueError(f"it has {len(cells)} columns")
            if not (image_id := names.find(name)):
                continue
            # Python 3 leaves b'...' around what the authors' script writes.
            boxes, features = (
                np.frombuffer(base64.b64decode(text.removeprefix("b'")), "<f4") for text in arrays
            )
            corners = as_fractions(boxes.reshape(int(count), 4), float(width), float(height))
            features = features.reshape(int(count), -1 if int(count) else 2048)[:limit]
        except ValueError as error:
            raise CutlineError(
                f"{file.path}:{number}: is not a row of image_id, image_w, image_h, num_boxes, "
                f"boxes and features, with tabs between ({error})"
            ) from None
        yield image_id, _with_whole(corners[:limit], features, np.zeros((len(features), 0)))
