"""Give every picture of a set its regions."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import box_iou

from cutline.core import ranks
from cutline.core.errors import CutlineError, listing
from cutline.core.machine import Machine
from cutline.core.progress import ProgressMeter
from cutline.corpus.shards import StoredImage, read_images, read_paths
from cutline.learn.device import pick_device, pictures_at_once
from cutline.pictures.decode import decode
from cutline.vl.jobs import PictureSet
from cutline.vl.regions.artifact import PictureRegions, write_regions
from cutline.vl.regions.boxes import ImageIdLookup, read_boxes
from cutline.vl.regions.extractor import NO_BOXES, RegionExtractor
from cutline.vl.regions.imported import imported_regions
from cutline.vl.regions.settings import SelectionSettings
from cutline.vl.task_sets import read_vcr_boxes

log = logging.getLogger(__name__)

_ARRAYS = ("boxes", "features", "classes")


def make_regions(
    data: PictureSet, extractor: Path | None, files: Sequence[str], selection: SelectionSettings
) -> None:
    """Extract or import the regions of `data.pictures`, and store them in `data.regions`.

    With an extractor, `files` hold only boxes. Without one, they hold the features too.
    """
    pictures, out = data.pictures, data.regions
    given = read_vcr_boxes(pictures)
    if extractor:
        if files and not given:
            annotated = read_boxes(files, ImageIdLookup(read_paths(pictures)))
            given = {name: boxes[: selection.max_regions] for name, boxes in annotated.items()}
        extracted = extract_all(RegionExtractor.read(extractor), pictures, given)
        if not ranks.is_first():
            return ranks.help_with(extracted)
        facts = write_regions(out, extracted)
    elif not ranks.is_first():  # importing only copies
        return None
    else:
        facts = write_regions(
            out, _imported(files, read_paths(pictures), selection, given), background=True
        )
    log.info("stored %(regions)d regions for %(pictures)d pictures", facts)
    if facts["only_whole"]:
        log.info("%(only_whole)d pictures have no region other than the whole picture", facts)


def extract_all(
    extractor: RegionExtractor,
    pictures: Path,
    given: Mapping[str, np.ndarray],
    ids: Collection[str] | None = None,
) -> Iterator[tuple[str, PictureRegions]]:
    """Yield each picture's id and regions, in batches that the ranks divide among them."""
    machine = Machine.from_environment()
    extractor.to(pick_device(machine.device))
    size = machine.micro_batch or min(64, pictures_at_once(extractor.sides[0]))
    waiting, meter = read_images(pictures, ids), ProgressMeter("picture")

    def extract(batch: list[StoredImage]) -> ranks.Arrays:
        images = list(pool.map(decode, (stored.image for stored in batch)))
        extracted = extractor(images, [given.get(stored.image_id, NO_BOXES) for stored in batch])
        arrays = {
            f"{number}.{name}": getattr(regions, name)
            for number, regions in enumerate(extracted)
            for name in _ARRAYS
        }
        return arrays | {"given": np.array([regions.given for regions in extracted])}

    with ThreadPoolExecutor(machine.threads) as pool:
        for batch, outputs in ranks.in_turns(
            iter(lambda: list(islice(waiting, size)), []), extract
        ):
            for number, stored in enumerate(batch):
                boxes, features, classes = (outputs[f"{number}.{name}"] for name in _ARRAYS)
                yield (
                    stored.image_id,
                    PictureRegions(boxes, features, classes, int(outputs["given"][number])),
                )
            meter.advance(len(batch))


def _imported(
    files: Sequence[str],
    paths: Mapping[str, str],
    selection: SelectionSettings,
    given: Mapping[str, np.ndarray],
) -> Iterator[tuple[str, PictureRegions]]:
    lacking = set(paths)
    for image_id, regions in imported_regions(files, ImageIdLookup(paths), selection):
        if image_id in lacking:  # the published TSVs repeat some rows
            lacking.remove(image_id)
            yield image_id, with_given(regions, given.get(image_id, NO_BOXES))
    if lacking:
        raise CutlineError(
            f"{', '.join(files)}: has no features for {len(lacking):,} of {len(paths):,} pictures, "
            f"such as {listing(sorted(paths[name] for name in lacking)[:3])}; add their files"
        )


def with_given(regions: PictureRegions, given: np.ndarray) -> PictureRegions:
    """Add annotated boxes, each with the feature of the imported box that it overlaps most."""
    if not len(given):
        return regions
    overlap = box_iou(torch.from_numpy(given), torch.from_numpy(regions.boxes))
    rows = [0, *overlap.nan_to_num().argmax(1).tolist(), *range(1, len(regions))]
    boxes = np.concatenate([regions.boxes[:1], given, regions.boxes[1:]])
    return PictureRegions(boxes, regions.features[rows], regions.classes[rows], len(given))
